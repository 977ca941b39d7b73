"""Scales, their ticks, and the frame in which a chart is drawn."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fedpca.output.report.markup import FAINT, GRID, label, stroke, text_width
from fedpca_common.arrays import Array


@dataclass(frozen=True)
class Axis:
    """Runs from `low` to `high`. Each tick is a value and its text."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    grid: bool = True

    @classmethod
    def around(cls, title: str, values: ArrayLike, *, from_zero: bool = False) -> Self:
        """Holds all the values, with a margin, and has ticks at round numbers."""
        low, high = float(np.min(values)), float(np.max(values))
        if from_zero:
            low, high = min(low, 0), max(high, 0)
        size = max(abs(low), abs(high)) or 1
        margin = 0.05 * (high - low if high - low > 1e-9 * size else size)
        low, high = low if from_zero and not low else low - margin, high + margin
        unit = 10.0 ** math.floor(math.log10((high - low) / 7))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times * 7.01 >= high - low)
        ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(title, low, high, [(at, _tick_text(at, step, size)) for at in ticks])

    @classmethod
    def counting(cls, title: str, count: int, first: int = 1) -> Self:
        """Has the places 0 to `count` - 1, which are numbered from `first`."""
        step = next(step for step in (1, 2, 5, 10, 20, 50, 100, count) if count <= 14 * step)
        ticks = [(at, str(at + first)) for at in range(count) if not (at + first) % step]
        return cls(title, -0.5, count - 0.5, ticks, grid=False)

    def share(self, values: ArrayLike) -> Array:
        """How far along the axis each value lies, from 0 to 1."""
        return (np.asarray(values, np.float64) - self.low) / (self.high - self.low)


def _tick_text(value: float, step: float, size: float) -> str:
    if not value:
        return "0"
    if step < 1e-4 or size >= 1e6:
        digits = max(0, math.floor(math.log10(size)) - math.floor(math.log10(step)))
        return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.{digits}e}").replace("-", "−")
    return f"{value:,.{max(0, -math.floor(math.log10(step)))}f}".replace("-", "−")


@dataclass(frozen=True)
class PlotArea:
    """The rectangle that holds the data. Axes are drawn outside it."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def x(self, axis: Axis, values: ArrayLike) -> Array:
        return np.round(self.left + self.width * axis.share(values), 1)

    def y(self, axis: Axis, values: ArrayLike) -> Array:
        return np.round(self.bottom - self.height * axis.share(values), 1)

    def x_axis(self, axis: Axis) -> str:
        places = self.x(axis, [at for at, _ in axis.ticks]).tolist()
        grid = "".join(f"M{x} {self.top}V{self.bottom}" for x in places if axis.grid)
        marks = "".join(f"M{x} {self.bottom}v4" for x in places)
        texts = [text for _, text in axis.ticks]
        if (
            axis.grid
            and len(places) > 1
            and max(map(text_width, texts)) > places[1] - places[0] - 4
        ):
            texts[1::2] = [""] * (len(texts) // 2)
        return (
            stroke(grid, GRID)
            + stroke(f"M{self.left} {self.bottom}H{self.right}{marks}", FAINT)
            + "".join(label(x, self.bottom + 14, t) for x, t in zip(places, texts, strict=True))
            + label(self.left + self.width / 2, self.bottom + 35, axis.title, font_size=13)
        )

    def y_axis(self, axis: Axis) -> str:
        places = self.y(axis, [at for at, _ in axis.ticks]).tolist()
        grid = "".join(f"M{self.left} {y}H{self.right}" for y in places if axis.grid)
        marks = "".join(f"M{self.left} {y}h-4" for y in places)
        texts = [text for _, text in axis.ticks]
        # Digits are about 6.5 wide, and the title keeps clear of the longest tick.
        aside = max(self.left - 22 - 6.5 * min(max(map(len, texts), default=0), 7), 7)
        turn = f"translate({aside} {self.top + self.height / 2}) rotate(-90)"
        return (
            stroke(grid, GRID)
            + stroke(f"M{self.left} {self.top}V{self.bottom}{marks}", FAINT)
            + "".join(label(self.left - 7, y, t, "end") for y, t in zip(places, texts, strict=True))
            + label(0, 0, axis.title, font_size=13, transform=turn)
        )

    def axes(self, across: Axis, up: Axis) -> str:
        return self.x_axis(across) + self.y_axis(up)

    def heading(self, text: str) -> str:
        return label(self.left, self.top - 15, text, "start", font_size=14, font_weight="bold")
