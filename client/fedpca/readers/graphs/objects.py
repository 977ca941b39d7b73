"""Lists the edges of graphs in memory: matrices, edge arrays, networkx and igraph."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fedpca.readers.graphs.listing import Listing, choose_weight, weight_notes
from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.arrays import Array
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError


def check_square(shape: Sequence[int]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"The matrix is not square: its shape is {' × '.join(map(str, shape))}.",
            "Give an adjacency matrix, or one row of two nodes for each edge. If rows and columns "
            "are different nodes, pass --two-mode.",
        )
    check_size(shape[0], 0)


def from_sparse(matrix: Any, options: GraphOptions, first_name: int = 0) -> Listing:
    """A SciPy matrix. Its nodes are named by their rows' numbers."""
    if not options.two_mode:
        check_square(matrix.shape)
    check_size(max(matrix.shape), 0)
    choose_weight({}, options)
    entries = matrix.tocoo(copy=False)
    if entries.dtype.kind not in "biuf":
        raise InputError(f"The matrix holds {entries.dtype}.", "Give real numbers.")
    weights = entries.data != 0 if options.unweighted else entries.data
    nodes = list(range(first_name, first_name + max(matrix.shape)))
    return Listing(nodes, entries.row, entries.col, weights)


def from_array(array: Array, options: GraphOptions) -> Listing:
    """Rows of two nodes and perhaps a weight, or else a dense adjacency matrix."""
    if not array.size:
        return Listing([], np.empty(0, int), np.empty(0, int))
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        from scipy.sparse import coo_array

        check_square(array.shape[:1] * 2 if options.two_mode and array.ndim == 2 else array.shape)
        return from_sparse(coo_array(as_numbers(array, "The matrix's entries")), options)
    if len(array) == array.shape[1] and array.dtype.kind in "biuf" and (array == array.T).all():
        raise InputError(
            f"A symmetric {len(array)} × {len(array)} array can be edges or an adjacency matrix.",
            "Pass a SciPy sparse matrix or a networkx graph.",
        )
    choose_weight({}, options)
    weighted = array.shape[1] == 3 and not options.unweighted
    nodes, ends = number_nodes(array[:, :2])
    weights = as_numbers(array[:, 2], "The weights") if weighted else None
    return Listing(nodes, ends[:, 0], ends[:, 1], weights)


def number_nodes(ends: Array) -> tuple[list[Any], Array]:
    """The distinct names, and each end's position among them."""
    if ends.dtype.kind == "f":
        if not ((np.abs(ends) <= 2 ** np.finfo(ends.dtype).nmant) & (ends == ends.round())).all():
            raise InputError(
                "The first two columns hold numbers that are not whole, or too large to be exact.",
                "Give nodes as integers or text. An adjacency matrix must be square.",
            )
        ends = ends.astype(np.int64)
    if ends.dtype.kind in "iu" and ends.min() >= 0 and ends.max() < 4 * ends.size:
        used = np.zeros(int(ends.max()) + 1, bool)
        used[ends] = True
        return np.flatnonzero(used).tolist(), (np.cumsum(used, dtype=np.int32) - 1)[ends]
    if ends.dtype.kind != "O":
        names, positions = np.unique(ends, return_inverse=True)
        return names.tolist(), positions.reshape(-1, 2)
    known: dict[Any, int] = {}
    positions = np.array([known.setdefault(name, len(known)) for name in ends.flat])
    if any(name is None or name != name for name in known):
        raise missing_node()
    return list(known), positions.reshape(-1, 2)


def missing_node() -> InputError:
    return InputError(
        "An edge lacks one of its two nodes.",
        "Drop the rows with empty cells. If a node is named NA or None, pandas keeps it with "
        "keep_default_na=False.",
    )


def as_numbers(values: Any, what: str) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not all numbers.", "Correct them.") from None


def with_attributes(
    nodes: list[Any], ends: Any, attributes: Mapping[str, Sequence[Any]], options: GraphOptions
) -> Listing:
    """An edge without the weight attribute has weight 1, as networkx and Pajek have it."""
    sources, targets = np.array(ends, np.int32).reshape(-1, 2).T
    numeric = {
        name: any(isinstance(value, Real) and not isinstance(value, bool) for value in values)
        for name, values in attributes.items()
    }
    name, weights, notes = choose_weight(numeric, options), None, []
    if name is not None:
        weights = as_numbers(attributes[name], f"The weights in {name!r}")
        if missing := np.count_nonzero(np.isnan(weights)):
            weights = np.where(np.isnan(weights), 1, weights)
            notes.append(f"Edges with no {name!r}, which got weight 1: {missing:,}.")
    return Listing(nodes, sources, targets, weights, weight_notes(name, weights) + notes)


def from_networkx(graph: Any, options: GraphOptions) -> Listing:
    positions = {node: position for position, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    names = {name for *_, data in edges for name in data}
    attributes = {str(name): [data.get(name) for *_, data in edges] for name in names}
    ends = [(positions[source], positions[target]) for source, target, _ in edges]
    return with_attributes(list(positions), ends, attributes, options)


def from_igraph(graph: Any, options: GraphOptions) -> Listing:
    named = "name" in graph.vertex_attributes()
    nodes = graph.vs["name"] if named else list(range(graph.vcount()))
    attributes = {name: graph.es[name] for name in graph.edge_attributes()}
    return with_attributes(nodes, graph.get_edgelist(), attributes, options)
