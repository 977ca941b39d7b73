"""Several views of the same points."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import Coloring
from fedpca.output.report.markup import NARROW, svg
from fedpca.output.report.points import points
from fedpca_common.arrays import Array


@dataclass(frozen=True)
class Panel:
    """Two columns of values, and the title of each."""

    heading: str
    across: str
    up: str
    values: Array

    def drawn(self, frame: PlotArea, coloring: Coloring) -> str:
        xs, ys = self.values.T
        across, up = Axis.around(self.across, xs), Axis.around(self.up, ys)
        marks = points(frame, frame.x(across, xs), frame.y(up, ys), coloring)
        return frame.heading(self.heading) + frame.axes(across, up) + marks


def side_by_side(panels: Sequence[Panel], coloring: Coloring) -> str:
    frames = [PlotArea(60 + 310 * number, 32, 244, 220) for number in range(len(panels))]
    left = frames[-1].right + 16
    size = (left + coloring.legend_width, frames[-1].bottom + 48)
    return _drawing(panels, frames, coloring, size, coloring.legend(left, 32))


def stacked(panels: Sequence[Panel], coloring: Coloring) -> str:
    frames = [PlotArea(60, 32 + 290 * number, NARROW - 74, 210) for number in range(len(panels))]
    top = frames[-1].bottom + 52
    legend, height = coloring.legend_in_lines(8, top, NARROW - 8)
    return _drawing(panels, frames, coloring, (NARROW, top + height), legend)


def _drawing(
    panels: Sequence[Panel],
    frames: Sequence[PlotArea],
    coloring: Coloring,
    size: tuple[float, float],
    legend: str,
) -> str:
    parts = (panel.drawn(frame, coloring) for panel, frame in zip(panels, frames, strict=True))
    return svg(*size, "; ".join(panel.heading for panel in panels), *parts, legend)
