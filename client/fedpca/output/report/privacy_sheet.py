"""The account of what leaves a site: a section of the report, and a sheet of its own.

Its words are the consent text itself. It names no row, so it can be handed to a privacy officer.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from fedpca.output.report import account
from fedpca.output.report.account import Summary, size_text
from fedpca.output.report.markup import bullets, table, tag, worded
from fedpca.output.report.page import document

FILE = "privacy.html"

# How the consent text starts the line of a round.
_ROUND = "  - "
# So much markup fills a page in the usual type.
_ROOMY = 3800
_TERMS = {
    "coordinator": "the server that adds up what the sites send",
    "feature": "a column of the data, such as a measurement, a gene or a variant",
    "component": "a weight for each feature, which sums up how people differ",
    "scores": "each person's place on the components",
    "masked": "mixed with random numbers that cancel only in the sum over all sites",
    "readable": "sent encrypted, but the coordinator can read it",
    "scatter matrix": "for each pair of features, a sum over all of the site's rows",
    "basis": "the components of the site's own rows",
    "secret rotation": "a mixing of the features that only the sites can undo",
    "budget": "the limit on how much a site answers, so that no person can be rebuilt",
    "LD": "how much nearby variants go together",
}


def sheet(title: str, own: Summary, shared: Summary) -> str:
    """`own` is a summary's entry "site". Before a study it has no entry "sent"."""
    dropped = list(account.omissions(own))
    # A site's account of its variants covers the study's drops, and a table's does not.
    if not own.get("dropped"):
        dropped += [f"In the whole study: {sentence}" for sentence in account.omissions(shared)]
    main = (
        leaving(own),
        worded("h2", "What is left out or filled in"),
        bullets(dropped or ["Nothing."]),
        glossary(own),
    )
    footer = "It holds no person's ID or data."
    # A study with many rounds gets smaller type, so that it still prints on one sheet.
    points = min(max(9.5 * (_ROOMY / len("".join(main))) ** 0.5, 6.5), 9.5)
    body = tag("div", *main, class_="sheet", style=f"--points:{points:.1f}pt")
    return document(title, "", body, footer, scripted=False)


def is_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<div class="sheet"' in file.read(2**20)


def leaving(own: Summary) -> str:
    """The consent text, with what was in fact sent beside each of its rounds."""
    lines, sent = list(own.get("consent", ())), own.get("sent")
    # A study that an earlier release began has uploads in other words.
    lines += dict.fromkeys(
        f"{_ROUND}{'masked' if upload['masked'] else 'readable'}: {upload['discloses']}"
        for upload in sent or ()
        if not any(line.endswith(upload["discloses"]) for line in lines)
    )
    parts = []
    for is_round, run in groupby(lines, lambda line: line.startswith(_ROUND)):
        if not is_round:
            parts += [worded("p", line) for line in run]
        elif sent is None:
            parts.append(bullets(line.removeprefix(_ROUND) for line in run))
        else:
            parts.append(table(("What was agreed", "What was sent"), _rounds(list(run), sent)))
    return tag("div", *parts, class_="consent")


def _rounds(lines: Sequence[str], sent: Sequence[Summary]) -> Iterator[tuple[str, str]]:
    for line in lines:
        sizes = [upload["bytes"] for upload in sent if line.endswith(upload["discloses"])]
        often = "once" if len(sizes) == 1 else f"{len(sizes):,} times"
        yield line.removeprefix(_ROUND), f"{often}, {size_text(sum(sizes))}" if sizes else "nothing"


def glossary(own: Summary) -> str:
    text = " ".join(own.get("consent", ()))
    entries = (
        f"{worded('dfn', term[0].upper() + term[1:])}: {meaning}."
        for term, meaning in _TERMS.items()
        if term in text
    )
    return tag("p", " ".join(entries), class_="terms")
