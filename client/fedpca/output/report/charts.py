"""The kinds of chart, apart from the one that a reader can explore."""

import math
from collections.abc import Sequence

import numpy as np

from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import BLUE, GREY, ORANGE, Group
from fedpca.output.report.markup import FAINT, NARROW, label, stroke, svg, tag, text_width, worded
from fedpca_common.arrays import Array

_SMALL = PlotArea(62, 14, 270, 190)

# From almost white to a dark blue, in steps of falling lightness.
SHADES = ("#e3eef8", "#c2dbef", "#94c2e0", "#62a4d0", "#3884bd", "#1a62a5", "#0b4180", "#082552")


def _small(about: str, *parts: str) -> str:
    return svg(_SMALL.right + 14, _SMALL.bottom + 48, about, *parts)


def _level(axis: Axis, at: float) -> str:
    y = float(_SMALL.y(axis, at))
    return stroke(f"M{_SMALL.left} {y}H{_SMALL.right}", ORANGE, 1.3, stroke_dasharray="5 3")


def columns(
    across: str, up: Axis, values: Array, texts: Sequence[str], signal: int | None = None
) -> str:
    """One bar for each value. Its text stands on it if there is room.

    The bars after the first `signal` are grey, behind a dashed line.
    """
    places = Axis.counting(across, len(values))
    width, floor = min(0.72 * _SMALL.width / len(values), 56), float(_SMALL.y(up, 0))
    parts = [_SMALL.axes(places, up)]
    signal = len(values) if signal is None else signal
    if signal < len(values):
        line = f"M{_SMALL.x(places, signal - 0.5)} {_SMALL.top}V{_SMALL.bottom}"
        parts.append(stroke(line, ORANGE, 1.3, stroke_dasharray="5 3", class_="noise"))
    xs, ys = _SMALL.x(places, range(len(values))), _SMALL.y(up, values)
    for number, (x, y, text) in enumerate(zip(xs, ys, texts, strict=True)):
        bar = {"x": x - width / 2, "y": y, "width": width, "height": max(floor - y, 0)}
        parts.append(
            tag("rect", worded("title", text), fill=BLUE if number < signal else GREY, **bar)
        )
        if len(values) <= 11:
            parts.append(label(x, y - 8, text, font_size=11, fill=FAINT))
    return _small(f"{up.title} by {across.lower()}", *parts)


def dots(
    across: str,
    up: Axis,
    values: Array,
    groups: Sequence[Group],
    levels: Sequence[float] = (),
    *,
    joined: bool = False,
) -> str:
    """One dot for each value, in the style of its group, and a dashed line at each level."""
    places = Axis.counting(across, len(values))
    xs, ys = _SMALL.x(places, range(len(values))), _SMALL.y(up, values)
    moves = [f"{x} {y}" for x, y in zip(xs, ys, strict=True)]
    radius = 4 if len(values) <= 30 else 2.5
    return _small(
        f"{up.title} by {across.lower()}",
        _SMALL.axes(places, up),
        *(_level(up, at) for at in levels),
        stroke("M" + "L".join(moves), BLUE, 1.5) if joined else "",
        *(
            tag("path", d=f"M{move}{group.glyph(radius)}", fill=group.color)
            for move, group in zip(moves, groups, strict=True)
        ),
    )


def convergence(residuals: Sequence[float]) -> str:
    powers = np.log10(np.clip(residuals, 1e-16, 1e16))
    low, high = math.floor(powers.min()), math.floor(powers.max()) + 1
    raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    shown = range(high, low - 1, -math.ceil((high - low) / 7))
    up = Axis(
        "Largest relative residual",
        low,
        high,
        [(n, f"10{str(n).translate(raised)}") for n in shown],
    )
    return dots("Product round", up, powers, [Group("", BLUE)] * len(powers), joined=True)


def named_bars(heading: str, across: str, names: Sequence[tuple[str, str]], values: Array) -> str:
    """Signed values, from the top down. `names` has each one's name, and the text to show.

    Long names stand above their bars, so that the chart still fits a phone.
    """
    room = 14 + max(text_width(text) for _, text in names)
    beside = room < 165
    left, pitch = (max(room, 20), 19) if beside else (20, 31)
    frame = PlotArea(left, 32, NARROW - 20 - left, pitch * len(names) + 4)
    scale = Axis.around(across, [*values, 0])
    zero, parts = float(frame.x(scale, 0)), [frame.heading(heading), frame.x_axis(scale)]
    for row, ((name, text), x) in enumerate(zip(names, frame.x(scale, values), strict=True)):
        y = frame.top + pitch * (row + 1) - 9
        parts.append(stroke(f"M{zero} {y}H{x}", BLUE if x > zero else ORANGE, 13 if beside else 9))
        parts.append(
            label(left - 7, y, text, "end", name)
            if beside
            else label(6, y - 13, text, "start", name)
        )
    return svg(NARROW, frame.bottom + 48, f"{across} of {heading}", *parts)


def cells(frame: PlotArea, shades: Array) -> str:
    """A square matrix with one of `SHADES` in each cell, numbered from 1. A 0 is left white."""
    paths = [tag("rect", width=len(shades), height=len(shades), fill="white")]
    for shade, color in enumerate(SHADES, 1):
        # A run of equal cells in a row is one stroke.
        rows, ends = np.nonzero(np.diff(shades == shade, prepend=False, append=False))
        runs = zip(rows[::2].tolist(), ends[::2].tolist(), ends[1::2].tolist(), strict=True)
        paths.append(stroke("".join(f"M{a} {row}.5H{b}" for row, a, b in runs), color))
    place = f"translate({frame.left} {frame.top}) scale({frame.width / len(shades):.5f})"
    return tag("g", *paths, transform=place, shape_rendering="crispEdges")
