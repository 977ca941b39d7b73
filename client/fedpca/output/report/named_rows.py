"""Names the rows that notes are about, in the report and not in the summary, which is passed on."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from fedpca.model.result import SiteFit
from fedpca.output.report.markup import Markup, escape, table, worded
from fedpca.output.report.page import Page
from fedpca.output.report.scores import row_names
from fedpca_common.arrays import Array

_MOST_IN_A_NOTE, _MOST_IN_THE_TABLE = 5, 12


def with_ids(sentences: Iterable[str], sites: Mapping[str, SiteFit]) -> Iterator[Markup]:
    for sentence in sentences:
        named = (
            _buttons(fit, fit.noted[sentence], _MOST_IN_A_NOTE)
            for fit in sites.values()
            if sentence in fit.noted
        )
        yield Markup(" ".join([escape(sentence), *named]))


def set_aside(page: Page, sites: Mapping[str, SiteFit]) -> None:
    lines = []
    for site, fit in sites.items():
        aside = np.flatnonzero(~fit.rows["fitted"])
        reasons = fit.rows["reason"][aside]
        for reason in np.unique(reasons).tolist():
            rows = aside[reasons == reason]
            lines.append(
                (
                    site,
                    reason.replace("_", " "),
                    f"{len(rows):,}",
                    _buttons(fit, rows, _MOST_IN_THE_TABLE),
                )
            )
    if lines:
        caption = "They are in no sum, and are ringed in the score plot. rows.csv lists them all."
        page.section(
            "Rows that were set aside", caption, table(("Site", "Why", "Rows", "IDs"), lines)
        )


def _buttons(fit: SiteFit, rows: Array, most: int) -> Markup:
    """Each finds its row in the score plot."""
    names = row_names(fit).gather(rows[:most])
    buttons = ", ".join(worded("button", name, data_find=name) for name in names)
    rest = len(rows) - len(names)
    return Markup(buttons + (f" and {rest:,} more" if rest else ""))
