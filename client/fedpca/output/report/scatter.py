"""The scatter plot, and what page.js needs to let a reader explore it."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import Coloring
from fedpca.output.report.markup import FAINT, label, svg, tag, worded
from fedpca_common.arrays import Array

_FRAME = PlotArea(80, 14, 680, 480)
_STEPS = 2**16 - 1


def _radius(frame: PlotArea, count: int) -> float:
    return round(float(np.clip(0.25 * frame.width / count**0.5, 1.2, 4.2)), 1)


def _points(frame: PlotArea, xs: Array, ys: Array, coloring: Coloring) -> str:
    """One element for each point, in order, so that overlaps darken and the script can move it."""
    radius = _radius(frame, len(xs))
    rest = [f'{group.glyph(radius)}" fill="{group.color}"/>' for group in coloring.groups]
    # Places are tenths of a pixel, so there are fewer of them to spell than there are points.
    places, which = np.unique([xs, ys], return_inverse=True)
    texts = [f"{place:g}" for place in places.tolist()]
    marks = zip(*which.reshape(2, -1).tolist(), coloring.codes.tolist(), strict=True)
    return tag(
        "g",
        "".join([f'<path d="M{texts[x]} {texts[y]}{rest[code]}' for x, y, code in marks]),
        class_="points",
        fill_opacity=0.8 if len(xs) < 3000 else 0.65,
    )


@dataclass(frozen=True)
class Panel:
    """Two columns of values, and the title of each."""

    heading: str
    across: str
    up: str
    values: Array


def side_by_side(panels: Sequence[Panel], coloring: Coloring) -> str:
    """Several views of the same points."""
    parts = []
    for number, panel in enumerate(panels):
        frame = PlotArea(60 + 334 * number, 32, 266, 230)
        xs, ys = panel.values.T
        across, up = Axis.around(panel.across, xs), Axis.around(panel.up, ys)
        marks = _points(frame, frame.x(across, xs), frame.y(up, ys), coloring)
        parts += [frame.heading(panel.heading), frame.axes(across, up), marks]
    parts.append(coloring.legend(frame.right + 16, frame.top))
    about = "; ".join(panel.heading for panel in panels)
    return svg(frame.right + 16 + coloring.legend_width, frame.bottom + 48, about, *parts)


@dataclass(frozen=True)
class Scatter:
    """`values` has a row for each of `ids`, and a column for each of `names` and `titles`.

    The rows stand for `total` points. It opens on the columns `first`, in the first colouring.
    """

    values: Array
    names: Sequence[str]
    titles: Sequence[str]
    ids: Sequence[str]
    colorings: Sequence[Coloring]
    total: int
    first: tuple[int, int] = (0, 1)

    def _axis(self, column: int) -> Axis:
        return Axis.around(self.titles[column], self.values[:, column])

    def _legend(self, coloring: Coloring) -> str:
        return coloring.legend(_FRAME.right + 24, _FRAME.top)

    def drawing(self) -> str:
        across, up = map(self._axis, self.first)
        xs, ys = self.values[:, self.first].T
        return svg(
            _FRAME.right + 24 + max(coloring.legend_width for coloring in self.colorings),
            _FRAME.bottom + 48,
            "Scatter plot",
            tag("g", _FRAME.x_axis(across), class_="across"),
            tag("g", _FRAME.y_axis(up), class_="up"),
            _points(_FRAME, _FRAME.x(across, xs), _FRAME.y(up, ys), self.colorings[0]),
            tag("g", self._legend(self.colorings[0]), class_="legend"),
            self._footnote(),
        )

    def _footnote(self) -> str:
        """It goes wherever the figure goes."""
        if len(self.ids) == self.total:
            return ""
        text = f"{len(self.ids):,} of {self.total:,} points, thinned where crowded"
        return label(_FRAME.right, _FRAME.bottom + 35, text, "end", font_size=11, fill=FAINT)

    def controls(self) -> str:
        """The menus, and the data behind them."""
        menus = [
            _menu("across", "Across", self.names, self.first[0]),
            _menu("up", "Up", self.names, self.first[1]),
            _menu("color", "Colour", [each.name or "none" for each in self.colorings], 0),
        ]
        # No "<" may stand in a script element, where it could end the element.
        data = json.dumps(self._data(), separators=(",", ":")).replace("<", "\\u003c")
        script = tag("script", data, type="application/json", id="scatter-data")
        return tag("div", *menus, script, class_="controls")

    def _data(self) -> dict[str, object]:
        radius = _radius(_FRAME, len(self.values))
        columns = []
        for column, name in enumerate(self.names):
            axis = self._axis(column)
            steps = np.rint(axis.share(self.values[:, column]) * _STEPS).astype("<u2")
            drawn = {"across": _FRAME.x_axis(axis), "up": _FRAME.y_axis(axis)}
            scale = {"low": axis.low, "high": axis.high, "steps": _packed(steps)}
            columns.append({"name": name, **drawn, **scale})
        colorings = [
            {
                "name": coloring.name,
                "values": coloring.values,
                "codes": _packed(coloring.codes),
                "legend": self._legend(coloring),
                "marks": [[group.glyph(radius), group.color] for group in coloring.groups],
            }
            for coloring in self.colorings
        ]
        return {
            "frame": asdict(_FRAME),
            "ids": self.ids,
            "columns": columns,
            "colorings": colorings,
        }


def _packed(array: Array) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _menu(key: str, name: str, choices: Sequence[str], chosen: int) -> str:
    options = (
        worded("option", choice, value=n, selected="" if n == chosen else None)
        for n, choice in enumerate(choices)
    )
    menu = tag("select", *options, id=key, autocomplete="off")
    return tag("label", name, menu, hidden="" if len(choices) == 1 else None)
