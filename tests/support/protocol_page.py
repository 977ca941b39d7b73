"""Writes the protocol page's tables from the declarations: python tests/support/protocol_page.py"""

import re
from itertools import product
from pathlib import Path

from fedpca_common.errors import InputError
from fedpca_common.options import options_of
from fedpca_common.protocol.plan import METHODS, Plan, StudyOptions
from fedpca_common.steps.order import KINDS, steps_of

#: A value that turns on each option that adds a step, beside the switches.
EXAMPLES = {"variable_features": 100, "sparse": 5, "clusters": "3"}


def plans():
    switches = {item.name: True for item in options_of(StudyOptions) if item.type is bool}
    for method, (name, value) in product(METHODS, [("k", 10), *(switches | EXAMPLES).items()]):
        try:
            yield Plan.draft("x", "abc", StudyOptions(method=method, **{name: value}))
        except InputError:
            continue
    private = StudyOptions(k=1, epsilon=1, bounds=[("x", 0, 1)], standardize=True)
    yield Plan.draft("x", "abc", private)


def arrays(declared):
    return ", ".join(f"`{name}` {form}" for name, form in declared.items())


def with_tables(page):
    rounds, notices = {}, {}
    for kind, plan in product(KINDS, plans()):
        for step in steps_of(plan, kind):
            for r in step.rounds:
                sent = "masked" if r.masked else "readable"
                cells = (f"`{r.name}`", sent, r.most(plan), arrays(r.question), arrays(r.answer))
                rounds.setdefault(
                    (r.name, *sorted(r.answer.keys() - {"key"})),
                    (f"`{step.module}`", *cells, r.discloses),
                )
            notices |= {n.name: (f"`{n.name}`", n.tells) for n in step.notices}
    tables = (
        [
            ("step", "round", "sent", "most", "question", "answer", "what it discloses"),
            ("---",) * 7,
            *rounds.values(),
        ],
        [("notice", "what it tells the sites"), ("---",) * 2, *notices.values()],
    )
    text = "\n\n".join("\n".join(f"| {' | '.join(map(str, row))} |" for row in t) for t in tables)
    return re.sub(r"(?s)(?<=<!-- declared -->\n).*(?=<!-- end -->)", lambda _: text + "\n", page)


if __name__ == "__main__":
    path = Path(__file__).parents[2] / "docs" / "protocol.md"
    path.write_text(with_tables(path.read_text()))
