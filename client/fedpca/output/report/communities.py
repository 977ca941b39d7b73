"""The report on the communities of a graph."""

from pathlib import Path

import numpy as np

from fedpca.model.communities import GraphFit
from fedpca.output.report import charts
from fedpca.output.report.account import counted, size_text
from fedpca.output.report.axes import Axis, PlotArea
from fedpca.output.report.colors import BLUE, GREY, ORANGE, Coloring, Group
from fedpca.output.report.markup import FAINT, INK, label, stroke, svg, table
from fedpca.output.report.page import Page, never_fatal
from fedpca.output.report.scatter import Scatter
from fedpca.output.report.thinning import rows_to_draw
from fedpca_common.arrays import Array

_SQUARE = PlotArea(64, 8, 400, 400)
_MOST_CELLS = 200
_MOST_EDGES = 500_000
_MOST_COLUMNS = 30
_MOST_SEARCHED, _MOST_SEARCHED_VALUES = 100_000, 600_000
_MOST_SHADED = 100
_UNDIRECTED = " This view leaves out the direction of the edges, on which the communities rest."


@never_fatal()
def write_report(folder: Path, result: GraphFit) -> None:
    """Write report.html and figures/ into a result's folder."""
    summary = result.summary
    left = (
        f"The edges went to the coordinator, with the nodes renumbered "
        f"({size_text(summary['bytes_sent'])})."
        if summary["remote"]
        else "Nothing left this machine."
    )
    holds = f"This file holds the names of nodes. {left}"
    page = Page("Communities", _verdict(result), summary["notes"], holds)
    undirected = _UNDIRECTED if summary["directed"] else ""
    page.section(
        "Adjacency matrix",
        "The nodes that have an edge, sorted by community. Darker means more edges." + undirected,
        page.figure("adjacency", _adjacency(result)),
        wide=False,
    )
    page.section(
        "Block matrix",
        f"The {'chance of an edge' if result.weights is None else 'mean weight'} between a node "
        "of one community and a node of another"
        + (f", for the {_MOST_SHADED} largest." if result.k > _MOST_SHADED else ".")
        + undirected,
        page.figure("blocks", _blocks(result.block_matrix[:_MOST_SHADED, :_MOST_SHADED])),
        wide=False,
    )
    _embedding(page, result, undirected)
    _spectrum(page, result, undirected)
    _sizes(page, result, undirected)
    page.write(folder)


def main_figure(result: GraphFit) -> tuple[str, str]:
    """A sentence and a drawing, for Jupyter."""
    remark = _UNDIRECTED if result.summary["directed"] else ""
    return _verdict(result) + remark, _adjacency(result)


def _verdict(result: GraphFit) -> str:
    graph = f"{counted(len(result.nodes), 'node')} and {counted(len(result.edges), 'edge')}"
    if not result.summary["structure"]:
        return f"This graph of {graph} shows no more community structure than a random graph."
    found = f"{result.k} {'community' if result.k == 1 else 'communities'}"
    if result.summary["k_estimated"]:
        found += " (an estimate, which can be too high on real graphs)"
    sure = np.mean(result.confidence >= 0.9)
    return (
        f"This graph of {graph} falls into {found}, and the fitted block model places "
        f"{sure:.0%} of the nodes with a probability of 0.9 or more."
    )


def _square(about: str, title: str, widths: Array, named: Array, *content: str) -> str:
    """A matrix in which the communities have these widths, and those in `named` have a tick."""
    ends = np.cumsum(widths)
    ticks = [(ends[n] - widths[n] / 2, str(n)) for n in named]
    across, down = Axis(title, 0, ends[-1], ticks, False), Axis(title, ends[-1], 0, ticks, False)
    parts = (*content, _SQUARE.axes(across, down))
    return svg(_SQUARE.right + 12, _SQUARE.bottom + 48, about, *parts)


def _adjacency(result: GraphFit) -> str:
    linked = np.flatnonzero(~result.isolated)
    labels, count = result.labels[linked], len(linked)
    side = min(count, _MOST_CELLS)
    cell = np.empty(len(result.nodes), np.int32)
    cell[linked[np.argsort(labels, kind="stable")]] = np.arange(count) * side // count
    ends = cell[result.edges[:: 1 + len(result.edges) // _MOST_EDGES]]
    edges = np.bincount(ends[:, 0] * side + ends[:, 1], minlength=side**2).reshape(side, side)
    held = np.bincount(cell[linked])
    density = (edges + edges.T) / np.outer(held, held)
    full = np.quantile(density[density > 0], 0.98) if density.any() else 1
    shades = np.ceil(np.sqrt(np.minimum(density / full, 1)) * len(charts.SHADES))

    widths = np.bincount(labels) * _SQUARE.width / count
    outlines = "".join(
        f"M{_SQUARE.left + at:.1f} {_SQUARE.top + at:.1f}h{width:.1f}v{width:.1f}h{-width:.1f}z"
        for at, width in zip(np.cumsum(widths) - widths, widths, strict=True)
    )
    roomy = np.flatnonzero(widths > 14)
    content = (charts.cells(_SQUARE, shades), stroke(outlines, ORANGE, 1.2))
    return _square("Adjacency matrix", "Nodes, by community", widths, roomy, *content)


def _blocks(matrix: Array) -> str:
    k = len(matrix)
    shades = np.ceil(np.sqrt(matrix / (matrix.max() or 1)) * len(charts.SHADES))
    content, pitch = [charts.cells(_SQUARE, shades)], _SQUARE.width / k
    if k <= 12:
        for (row, column), value in np.ndenumerate(matrix):
            x, y = _SQUARE.left + pitch * (column + 0.5), _SQUARE.top + pitch * (row + 0.5)
            color = "white" if shades[row, column] > 4 else INK
            size = min(15, pitch / 3.9)
            content.append(label(x, y, f"{value:.2g}", fill=color, font_size=size))
    else:
        scale = f"darkest: {matrix.max():.2g}"
        content.append(label(_SQUARE.right, _SQUARE.bottom + 35, scale, "end", fill=FAINT))
    named = np.arange(0, k, 1 + k // 24)
    return _square("Block matrix", "Community", np.ones(k), named, *content)


def _embedding(page: Page, result: GraphFit, remark: str) -> None:
    values = result.embedding[:, :_MOST_COLUMNS]
    rows = rows_to_draw([values], result.sizes[result.labels])
    n_drawn = len(rows)
    if len(values) <= _MOST_SEARCHED:
        # Every node can be found by name, if need be at the cost of the later columns.
        values = values[:, : max(_MOST_SEARCHED_VALUES // len(values), 3)]
        rows = np.append(rows, np.delete(np.arange(len(values)), rows))
    numbers = range(1, values.shape[1] + 1)
    communities = list(map(str, result.labels[rows].tolist()))
    scatter = Scatter(
        values[rows],
        [f"v{number}" for number in numbers],
        [f"Eigenvector {number}" for number in numbers],
        [str(result.nodes[row]) for row in rows.tolist()],
        [
            Coloring.of("community", communities, list(map(str, range(result.k)))),
            Coloring.of("confidence", [f"{p:.2f}" for p in result.confidence[rows].tolist()]),
        ],
        len(result.nodes),
        (1, 2) if values.shape[1] > 2 else (0, 1),
        undrawn=len(rows) - n_drawn,
    )
    caption = "Each point is a node. The first eigenvector mostly follows the node's degree."
    page.explorer("Embedding", "embedding", f"{caption}{remark} ", scatter)


def _spectrum(page: Page, result: GraphFit, remark: str) -> None:
    values, threshold = result.eigenvalues, result.threshold
    if not len(values):
        return
    caption, levels = "The leading eigenvalues of the adjacency matrix.", []
    if threshold is not None:
        levels = [threshold, -threshold] if (values < 0).any() else [threshold]
        caption = (
            f"A random graph with these degrees stays within the dashed threshold, "
            f"{threshold:.3g}. Beyond it, the first eigenvalue comes from the degrees, and each "
            "other one is a sign of structure. Only those that have converged are shown."
        )
    groups = [Group("", BLUE if abs(value) > (threshold or 0) else GREY) for value in values]
    up = Axis.around("Eigenvalue", [*values, *levels], from_zero=True)
    drawing = charts.dots("Rank", up, values, groups, levels)
    page.section("Spectrum", caption + remark, page.figure("spectrum", drawing), wide=False)


def _sizes(page: Page, result: GraphFit, remark: str) -> None:
    sizes, conductance = result.sizes, result.conductance
    confidence = np.bincount(result.labels, result.confidence, result.k) / np.maximum(sizes, 1)
    rows = [
        (
            n,
            f"{sizes[n]:,}",
            f"{sizes[n] / sizes.sum():.1%}",
            f"{conductance[n]:.2f}",
            f"{confidence[n]:.2f}",
        )
        for n in range(result.k)
    ]
    caption = (
        f"The modularity is {result.modularity:.3f}. Conductance is the share of a community's "
        "links that leave it. communities.csv gives each node's community and confidence."
    )
    if alone := int(result.isolated.sum()):
        caption += f" Community 0 includes {counted(alone, 'node')} with no edge."
    content = table(("Community", "Nodes", "Share", "Conductance", "Mean confidence"), rows)
    page.section("All communities", caption + remark, content, wide=False)
