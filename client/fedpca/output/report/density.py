"""Counts of rows in rectangles, as shading behind a scatter plot."""

from dataclasses import dataclass

import numpy as np

from fedpca.output.report.axes import Axis
from fedpca.output.report.markup import tag
from fedpca_common.arrays import Array

_SHADES = 8
#: The side of the square on which shading is drawn.
SIDE = 10_000


@dataclass(frozen=True)
class Density:
    """`cells` has a row (x0, x1, y0, y1, count) for each rectangle, in the units of the scores.

    x is the column `pair[0]` and y is `pair[1]`, counted from 0. Rectangles may differ in size.
    """

    pair: tuple[int, int]
    cells: Array

    @property
    def filled(self) -> Array:
        x0, x1, y0, y1, count = self.cells.T
        return np.compress((count > 0) & (x1 > x0) & (y1 > y0), self.cells, axis=0)

    def edges(self, column: int) -> Array:
        """The values that this column's axis must hold."""
        if column not in self.pair:
            return np.empty(0)
        return self.filled[:, :2] if column == self.pair[0] else self.filled[:, 2:4]

    def drawn(self, across: Axis, up: Axis) -> str:
        """On a square, so that one transform fits it to any frame, either way round."""
        x0, x1, y0, y1, count = self.filled.T
        if not len(count):
            return ""
        # Rows for each unit of area. The root lets thin edges show beside a dense middle.
        crowding = np.sqrt(count / (x1 - x0) / (y1 - y0))
        shades = np.ceil(_SHADES * crowding / crowding.max())
        corners = np.column_stack([across.share(x0), up.share(y0), across.share(x1), up.share(y1)])
        corners = np.rint(SIDE * corners).astype(int)
        paths = (
            tag(
                "path",
                d="".join(
                    f"M{left} {low}H{right}V{high}H{left}z"
                    for left, low, right, high in corners[shades == shade].tolist()
                ),
                fill_opacity=0.04 + 0.4 * shade / _SHADES,
            )
            for shade in np.unique(shades).tolist()
        )
        return tag("g", *paths, shape_rendering="crispEdges")
