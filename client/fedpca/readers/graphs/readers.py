"""Chooses the reader for a graph: by its type in memory, or by its file's extension."""

import io
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.readers.forks import refuse_if_forked
from fedpca.readers.graphs import described, objects
from fedpca.readers.graphs.listing import Listing, named_ends
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.opening import format_suffix, open_binary
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError

MAX_FILE_BYTES = 8 * 2**30

_DESCRIBED = {".gml": "GML", ".graphml": "GraphML", ".net": "Pajek", ".pajek": "Pajek"}
_UNREAD = (".adjlist", ".dot", ".gexf", ".gv", ".json", ".parquet", ".xls", ".xlsx", ".zip")


def read_graph(graph: Any, options: GraphOptions) -> Listing:
    """Objects are known by their methods, so that no graph library is imported just to ask."""
    refuse_if_forked(graph)
    if isinstance(graph, str | os.PathLike):
        return _read_file(Path(graph), options)
    if hasattr(graph, "tocoo"):
        return objects.from_sparse(graph, options)
    if hasattr(graph, "get_edgelist"):
        return objects.from_igraph(graph, options)
    if hasattr(graph, "is_multigraph"):
        return objects.from_networkx(graph, options)
    if hasattr(graph, "columns") and (ends := named_ends(list(map(str, graph.columns)))):
        return objects.from_frame(graph, ends, options)
    array = np.asarray(graph, None if hasattr(graph, "shape") else object)
    if not array.ndim:
        raise InputError(
            f"A {type(graph).__name__} is not a graph.",
            "Pass a path, a sparse matrix, an array of edges, or a networkx or igraph graph.",
        )
    return objects.from_array(array, options)


def _read_file(path: Path, options: GraphOptions) -> Listing:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} is missing or not a file.", "Check the path.")
    suffix, data = format_suffix(path), _content(path)
    if suffix in _DESCRIBED:
        return described.read(path, data, _DESCRIBED[suffix], options)
    if suffix in (".mtx", ".npz") or data.startswith(b"%%MatrixMarket"):
        return _read_matrix(path, data, suffix == ".npz", options)
    if suffix in _UNREAD:
        raise InputError(
            f"{path} is in a format that fedpca does not read as a graph.",
            "Save it as GraphML, or as CSV with one edge on each line.",
        )
    from fedpca.readers.graphs.edge_lists import read_edge_list

    return read_edge_list(path, data, options)


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} holds more than the limit of {MAX_FILE_BYTES:,} bytes.", "Use a part of the graph."
    )


def _content(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _too_large(path)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = io.BytesIO()
    with open_binary(path) as file:
        while block := file.read(2**24):
            if content.tell() + content.write(block) > MAX_FILE_BYTES:
                raise _too_large(path)
    return content.getvalue()


def _read_matrix(path: Path, data: bytes, zipped: bool, options: GraphOptions) -> Listing:
    """Rows are numbered from 0 in SciPy's format, and from 1 in Matrix Market's."""
    from scipy import io as matrix_market
    from scipy import sparse

    matrix: Any
    try:
        if zipped:
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise _too_large(path)
            matrix = sparse.load_npz(io.BytesIO(data))
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
        else:
            rows, columns, entries, *_ = matrix_market.mminfo(io.BytesIO(data))
            objects.check_square((rows, columns))
            check_size(rows, entries // 2)
            matrix = sparse.coo_array(matrix_market.mmread(io.BytesIO(data), spmatrix=False))
    except InputError:
        raise
    except (ValueError, OverflowError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        what = "a matrix from scipy.sparse.save_npz" if zipped else "Matrix Market"
        raise InputError(
            f"{path} cannot be read as {what}: {str(error).rstrip('.')}.", "Save it again."
        ) from error
    return objects.from_sparse(matrix, options, first_name=0 if zipped else 1)
