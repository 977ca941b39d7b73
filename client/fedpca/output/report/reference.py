"""A site's rows in front of a reference panel, in the colours of its groups."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedpca.model.result import Panel, SiteFit
from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import Coloring
from fedpca.output.report.markup import NARROW, svg, table, tag
from fedpca.output.report.page import Page
from fedpca.output.report.points import points

_FRAME = PlotArea(62, 10, NARROW - 76, 300)
_MOST_POINTS = 3_000


def add_reference(page: Page, panel: Panel, sites: Mapping[str, SiteFit]) -> None:
    scores = np.vstack([fit.scores for fit in sites.values()])
    labels = np.concatenate([fit.rows["reference_label"] for fit in sites.values()])
    own, known = (
        np.random.default_rng(0).permutation(len(side))[:_MOST_POINTS]
        for side in (scores, panel.scores)
    )
    values, names = np.vstack([panel.scores[known], scores[own]]), sorted(set(panel.groups))
    coloring = Coloring.of("group", [*panel.groups[known], *labels[own]], names)

    def drawing(x: int, y: int) -> str:
        across, up = (Axis.around(f"PC{n + 1}", values[:, n]) for n in (x, y))
        xs, ys, split = _FRAME.x(across, values[:, x]), _FRAME.y(up, values[:, y]), len(known)
        in_front = replace(coloring, which=coloring.which[split:])
        legend, height = coloring.legend_in_lines(8, _FRAME.bottom + 52, _FRAME.right + 6)
        return svg(
            NARROW,
            _FRAME.bottom + 52 + height,
            f"PC{y + 1} against PC{x + 1}, in front of the reference panel",
            _FRAME.axes(across, up),
            tag("g", points(_FRAME, xs[:split], ys[:split], coloring, 2), opacity=0.25),
            points(_FRAME, xs[split:], ys[split:], in_front, 0.6),
            legend,
        )

    figures = (
        page.figure(f"reference-PC{x + 1}-PC{x + 2}", drawing(x, x + 1))
        for x in range(0, min(scores.shape[1], 4) - 1, 2)
    )
    members, given = Counter(panel.groups.tolist()), Counter(labels.tolist())
    counts = [
        (name or "No label", f"{members[name]:,}", f"{given[name]:,}") for name in (*names, "")
    ]
    page.section(
        "Reference panel",
        f"The pale marks are {panel.name}, projected and grouped by {panel.column}. A row gets no "
        "label if it lies between groups, or far from all.",
        tag("div", *figures, class_="panels"),
        table(("Group", "In the panel", "Labelled here"), counts),
    )
