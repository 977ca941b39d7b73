"""Rows and features in one plot (Gabriel, Biometrika 1971).

Scores are divided by their component's standard deviation, and loadings are multiplied by it. So a
row's projection on an arrow follows its value of that feature, and the cosine between two arrows
follows their correlation. Both axes have one scale, or the angles would be false.
"""

import math
from dataclasses import replace

import numpy as np

from fedpca.model.model import Model
from fedpca.output.report.account import Summary
from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import GREY, ORANGE, Coloring, Group
from fedpca.output.report.loadings import leading
from fedpca.output.report.markup import NARROW, label, stroke, svg, tag, text_width
from fedpca.output.report.names import shortened
from fedpca.output.report.points import points
from fedpca.output.report.scatter import Scatter
from fedpca_common.arrays import Array

_FRAME = PlotArea(50, 10, NARROW - 60, NARROW - 60)
_MOST_ARROWS, _MOST_POINTS, _LONGEST_NAME, _LINE = 8, 2000, 26, 13


def biplot(model: Model, scatter: Scatter, summary: Summary, pair: tuple[int, int]) -> str:
    variances = summary["explained_variance"] or scatter.values.var(axis=0)
    spread = np.sqrt(np.take(variances, pair))
    rows = scatter.values[: min(scatter.n_drawn, _MOST_POINTS), pair] / np.where(spread, spread, 1)
    arrows = model.components[:, pair] * spread
    lengths = np.hypot(*arrows.T)
    top = [at for at in leading(lengths, _MOST_ARROWS).tolist() if lengths[at]]
    reach = float(np.abs(rows).max()) or 1
    tips = arrows[top] * 0.85 * reach / (lengths.max() or 1)

    across, up = (Axis.around(f"PC{n + 1} (standard deviations)", [-reach, reach]) for n in pair)
    grey = replace(Coloring.plain(len(rows)), groups=[Group("", GREY)])
    ends = np.column_stack([_FRAME.x(across, tips[:, 0]), _FRAME.y(up, tips[:, 1])])
    return svg(
        NARROW,
        _FRAME.bottom + 48,
        f"Biplot of PC{pair[0] + 1} and PC{pair[1] + 1}",
        _FRAME.axes(across, up),
        points(_FRAME, _FRAME.x(across, rows[:, 0]), _FRAME.y(up, rows[:, 1]), grey, 0.6),
        _arrows(ends, [model.features[at] for at in top]),
    )


def _arrows(ends: Array, names: list[str]) -> str:
    """Each name takes the free line nearest to its arrow's tip, and a thread leads to it."""
    x0, y0 = _FRAME.left + _FRAME.width / 2, _FRAME.top + _FRAME.height / 2
    short, taken = shortened(names, _LONGEST_NAME), list[tuple[float, float, float]]()
    shafts, texts = [], []
    for name, (x, y) in zip(names, ends.tolist(), strict=True):
        back = math.atan2(y0 - y, x0 - x)
        barbs = "".join(
            f"M{x} {y}l{7 * math.cos(back + turn):.1f} {7 * math.sin(back + turn):.1f}"
            for turn in (-0.4, 0.4)
        )
        shafts.append(stroke(f"M{x0} {y0}L{x} {y}{barbs}", ORANGE, 1.4, class_="arrow"))
        width = text_width(short[name])
        left = min(max(x + 3 if x >= x0 else x - 3 - width, _FRAME.left + 2), NARROW - 2 - width)
        outward = 1 if y > y0 else -1
        lines = (y + outward * (9 + _LINE * n) for n in sorted(range(-20, 21), key=abs))
        line = next(
            at
            for at in lines
            if _FRAME.top < at < _FRAME.bottom - 6
            and not any(
                abs(at - c) < _LINE - 1 and left < b and a < left + width for a, b, c in taken
            )
        )
        taken.append((left - 3, left + width + 3, line))
        if abs(line - y) > 10:
            thread = f"M{x} {y}L{min(max(x, left), left + width)} {line}"
            shafts.append(stroke(thread, ORANGE, 0.8, stroke_dasharray="1 2"))
        texts.append(label(left + width / 2, line, short[name], "middle", name))
    halo = {"stroke": "white", "stroke_width": 2.5, "stroke_linejoin": "round"}
    return "".join(shafts) + tag("g", *texts, class_="names", paint_order="stroke", **halo)
