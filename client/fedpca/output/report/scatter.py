"""The scatter plot, and what explorer.js needs to let a reader explore it."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import Coloring, Group, Texts
from fedpca.output.report.density import SIDE, Density
from fedpca.output.report.markup import FAINT, INK, NARROW, label, stroke, svg, tag, worded
from fedpca.output.report.points import LAYERS, mark, places, points, radius_of
from fedpca_common.arrays import Array

# The page takes the widest that fits, so that its text keeps its size. Files have the first.
_FRAMES = (
    PlotArea(80, 14, 680, 480),
    PlotArea(72, 14, 500, 400),
    PlotArea(62, 14, NARROW - 76, 290),
)
_STEPS = 2**16 - 1


@dataclass(frozen=True)
class _Key:
    """A legend with the notes below the plot, and the size of the drawing that holds them."""

    markup: str
    width: float
    height: float


@dataclass(frozen=True)
class Scatter:
    """`values` has a row for each of `ids`, and a column for each of `names` and `titles`.

    The rows stand for `total` points. The last `undrawn` of them can only be searched for. The plot
    opens on the columns `first`, in the first colouring. Hovering also shows the `details`. The
    rows `set_aside` have a ring, and `densities` shade the background of their pairs of columns.
    """

    values: Array
    names: Sequence[str]
    titles: Sequence[str]
    ids: Sequence[str]
    colorings: Sequence[Coloring]
    total: int
    first: tuple[int, int] = (0, 1)
    undrawn: int = 0
    details: Sequence[Texts] = ()
    set_aside: Sequence[int] = ()
    densities: Sequence[Density] = ()

    @property
    def n_drawn(self) -> int:
        return len(self.ids) - self.undrawn

    @cached_property
    def _axes(self) -> list[Axis]:
        ends = zip(self.values.min(axis=0), self.values.max(axis=0), strict=True)
        return [
            Axis.around(title, np.concatenate([own, *(d.edges(n) for d in self.densities)], None))
            for n, (title, own) in enumerate(zip(self.titles, ends, strict=True))
        ]

    def _key(self, frame: PlotArea, coloring: Coloring) -> _Key:
        notes = []
        if self.set_aside:
            notes.append("Ringed: set aside, and scored by projection")
        if self.densities:
            notes.append("Shading, where there is any: all sites' rows")
        if self.n_drawn < self.total:
            notes.append(f"{self.n_drawn:,} of {self.total:,} points, thinned where crowded")
        top = frame.bottom + 48
        below = "".join(
            label(frame.right, top + 6 + 16 * line, note, "end", fill=FAINT)
            for line, note in enumerate(notes)
        )
        top += 16 * len(notes) + 4
        if frame == _FRAMES[0]:
            width = frame.right + 24 + max(each.legend_width for each in self.colorings)
            return _Key(coloring.legend(frame.right + 24, frame.top) + below, width, top)
        legend, height = coloring.legend_in_lines(8, top, frame.right + 6)
        return _Key(legend + below, frame.right + 14, top + height)

    def _shading(self, density: Density) -> str:
        return density.drawn(*(self._axes[column] for column in density.pair))

    def drawing(self) -> str:
        frame, (across, up) = _FRAMES[0], (self._axes[column] for column in self.first)
        key, shown = self._key(frame, self.colorings[0]), self.values[: self.n_drawn, self.first]
        xs, ys = frame.x(across, shown[:, 0]), frame.y(up, shown[:, 1])
        ringed = list(self.set_aside)
        rings = "".join(move + self._ring(frame) for move in places(xs[ringed], ys[ringed]))
        shading = (
            tag("g", self._shading(density), transform=_fit(frame)[density.pair != self.first])
            for density in self.densities
            if set(density.pair) == set(self.first)
        )
        return svg(
            key.width,
            key.height,
            f"Scatter plot of {up.title} against {across.title}",
            tag("g", frame.x_axis(across), class_="across"),
            tag("g", frame.y_axis(up), class_="up"),
            tag("g", *shading, class_="density"),
            points(frame, xs, ys, self.colorings[0]),
            stroke(rings, INK, 1, class_="aside", stroke_opacity=0.6),
            tag("g", key.markup, class_="legend"),
        )

    def _ring(self, frame: PlotArea) -> str:
        return Group("", INK).glyph(radius_of(frame, self.n_drawn) + 2.5)

    def controls(self) -> str:
        """The menus, the search box, and the data behind them."""
        menus = [
            _menu("across", "Across", self.names, self.first[0]),
            _menu("up", "Up", self.names, self.first[1]),
            _menu("color", "Colour", [each.name or "none" for each in self.colorings], 0),
            '<label>Find an ID<input type="search" id="find" autocomplete="off"></label>',
        ]
        # No "<" may stand in a script element, where it could end the element.
        data = json.dumps(self._data(), separators=(",", ":")).replace("<", "\\u003c")
        return (
            f"""{tag("div", *menus, class_="controls")}<div id="found" role="status"></div>"""
            f'<script type="application/json" id="scatter-data">{data}</script>'
            f'<script type="text/plain" id="scatter-steps">{_packed(self._steps())}</script>'
        )

    def _steps(self) -> Array:
        """Column by column, how far along its axis each value lies."""
        steps = np.empty(self.values.T.shape, "<u2")
        for axis, values, own in zip(self._axes, self.values.T, steps, strict=True):
            own[:] = (values - axis.low) * (_STEPS / (axis.high - axis.low)) + 0.5
        return steps

    def _data(self) -> dict[str, object]:
        columns = [
            {"name": name, "low": axis.low, "high": axis.high}
            for name, axis in zip(self.names, self._axes, strict=True)
        ]
        return {
            "ids": self.ids,
            "total": self.total,
            "drawn": self.n_drawn,
            "layers": LAYERS,
            "aside": self.set_aside,
            "columns": columns,
            "colorings": [
                {**_texts(each), "groupOf": each.group_of.tolist()} for each in self.colorings
            ],
            "details": list(map(_texts, self.details)),
            "densities": [{"pair": d.pair, "markup": self._shading(d)} for d in self.densities],
            "layouts": list(map(self._layout, _FRAMES)),
        }

    def _layout(self, frame: PlotArea) -> dict[str, object]:
        radius = radius_of(frame, self.n_drawn)
        return {
            "frame": asdict(frame),
            "across": list(map(frame.x_axis, self._axes)),
            "up": list(map(frame.y_axis, self._axes)),
            "keys": [asdict(self._key(frame, each)) for each in self.colorings],
            "marks": [[mark(group, radius) for group in each.groups] for each in self.colorings],
            "ring": self._ring(frame),
            "fits": _fit(frame),
        }


def _fit(frame: PlotArea) -> tuple[str, str]:
    """Transforms from a density's square to the frame: straight, and with x and y swapped."""
    right, up, corner = frame.width / SIDE, -frame.height / SIDE, f"{frame.left} {frame.bottom}"
    return f"matrix({right} 0 0 {up} {corner})", f"matrix(0 {up} {right} 0 {corner})"


def _texts(texts: Texts) -> dict[str, object]:
    which = texts.which.astype("<u1" if len(texts.levels) <= 256 else "<u4")
    return {"name": texts.name, "levels": texts.levels, "which": _packed(which)}


def _packed(array: Array) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _menu(key: str, name: str, choices: Sequence[str], chosen: int) -> str:
    options = (
        worded("option", choice, value=n, selected="" if n == chosen else None)
        for n, choice in enumerate(choices)
    )
    menu = tag("select", *options, id=key, autocomplete="off")
    return tag("label", name, menu, hidden="" if len(choices) == 1 else None)
