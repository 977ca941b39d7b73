"""Draws many points as a few paths, which a browser draws far faster than an element for each."""

import numpy as np

from fedpca.output.report.axes import PlotArea
from fedpca.output.report.colors import Coloring, Group
from fedpca.output.report.markup import tag
from fedpca_common.arrays import Array

#: Points come shuffled, and are drawn in so many layers. Overlaps darken, and no group is on top.
LAYERS = 16


def radius_of(frame: PlotArea, count: int) -> float:
    return round(float(np.clip(0.25 * frame.width / count**0.5, 1.2, 4.2)), 1)


def mark(group: Group, radius: float) -> tuple[str, str]:
    """What follows each point's place in a path, and the attributes that paint the path."""
    if group.shape:
        return group.glyph(radius), f'fill="{group.color}"'
    return "h.01", f'stroke="{group.color}" stroke-width="{2 * radius:g}"'


def points(frame: PlotArea, xs: Array, ys: Array, coloring: Coloring, size: float = 1) -> str:
    """The first points of the colouring, as many as there are places."""
    count, n_groups = len(xs), len(coloring.groups)
    marks = [mark(group, max(size * radius_of(frame, count), 1.2)) for group in coloring.groups]
    paths = np.arange(count) * LAYERS // count * n_groups + coloring.codes[:count]
    order = np.argsort(paths.astype(np.uint16), kind="stable")
    moves = places(xs[order], ys[order])
    parts, start = [], 0
    for path, size in enumerate(np.bincount(paths).tolist()):
        if size:
            glyph, paint = marks[path % n_groups]
            parts.append(f'<path d="{glyph.join(moves[start : start + size])}{glyph}" {paint}/>')
            start += size
    opacity = 0.8 if count < 3000 else 0.65
    return tag(
        "g",
        *parts,
        class_="points",
        fill_opacity=opacity,
        stroke_opacity=opacity,
        stroke_linecap="round",
    )


def places(xs: Array, ys: Array) -> list[str]:
    """A path's move to each point."""
    # Places are tenths of a pixel, so there can be fewer of them to spell than there are points.
    distinct, which = np.unique([xs, ys], return_inverse=True)
    texts = [f"{place:g}" for place in distinct.tolist()]
    return [f"M{texts[x]} {texts[y]}" for x, y in zip(*which.reshape(2, -1).tolist(), strict=True)]
