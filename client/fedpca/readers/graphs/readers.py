"""Chooses the reader for a graph: by its type in memory, or by its file's extension."""

import io
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.readers.forks import refuse_if_forked
from fedpca.readers.graphs import described, objects
from fedpca.readers.graphs.listing import Listing, in_two_modes
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.graphs.xml_formats import read_xml
from fedpca.readers.opening import PARQUET, WORKBOOKS, as_utf8, format_suffix, open_binary
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError

MAX_FILE_BYTES = 8 * 2**30

# Past its first block, no real graph packs this tightly.
_MOST_PACKING, _BLOCK_BYTES = 200, 2**24

_DESCRIBED = {".gml": "GML", ".net": "Pajek", ".pajek": "Pajek"}
_XML = {".graphml": "GraphML", ".gexf": "GEXF"}
_UNREAD = (".adjlist", ".dot", ".gv", ".json", ".zip")
_BANNER = re.compile(rb"%%?MatrixMarket[^\n]*\n(?:%[^\n]*\n|\r?\n)*([^\n]*)")


def read_graph(graph: Any, options: GraphOptions) -> Listing:
    refuse_if_forked(graph)
    listing = _read(graph, options)
    return in_two_modes(listing) if options.two_mode else listing


def _read(graph: Any, options: GraphOptions) -> Listing:
    """Objects are known by their methods, so that no graph library is imported just to ask."""
    if isinstance(graph, str | os.PathLike):
        return _read_file(Path(graph), options)
    if hasattr(graph, "tocoo"):
        return objects.from_sparse(graph, options)
    if hasattr(graph, "get_edgelist"):
        return objects.from_igraph(graph, options)
    if hasattr(graph, "is_multigraph"):
        return objects.from_networkx(graph, options)
    if hasattr(graph, "columns"):
        from fedpca.readers.graphs.frames import from_frame

        return _respelled(from_frame(graph, options), "The data frame", options)
    array = np.asarray(graph, None if hasattr(graph, "shape") else object)
    if not array.ndim:
        raise InputError(
            f"A {type(graph).__name__} is not a graph.",
            "Pass a path, a sparse matrix, an array of edges, or a networkx or igraph graph.",
        )
    return _respelled(objects.from_array(array, options), "The edge list", options)


def _respelled(listing: Listing, source: str, options: GraphOptions) -> Listing:
    if not any(isinstance(node, str) for node in listing.nodes):
        return listing
    from fedpca.readers.graphs.node_names import as_in_a_file

    return as_in_a_file(source, listing, options.similar_names)


def _read_file(path: Path, options: GraphOptions) -> Listing:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} is missing or not a file.", "Check the path.")
    if (suffix := format_suffix(path)) in _UNREAD:
        raise InputError(
            f"{path} is in a format that fedpca does not read as a graph.",
            "Save it as GraphML, or as CSV with one edge on each line.",
        )
    if suffix in PARQUET + WORKBOOKS:
        from fedpca.readers.graphs.edge_lists import read_parquet, read_workbook

        return (read_parquet if suffix in PARQUET else read_workbook)(path, options)
    if suffix == ".npz":
        return _read_matrix(path, _content(path), True, options)
    if suffix in _XML:
        return read_xml(path, _content(path), _XML[suffix], options)
    return _read_text(path, suffix, as_utf8(path, _content(path), options.encoding), options)


def _read_text(path: Path, suffix: str, data: bytes, options: GraphOptions) -> Listing:
    if suffix in _DESCRIBED:
        return described.read(path, data, _DESCRIBED[suffix], options)
    banner = _BANNER.match(data[: 2**16])
    # Some collections put the banner on a plain edge list, with no line of sizes.
    sizes = banner[1].split() if banner else []
    if (suffix == ".mtx" and not banner) or (banner and b" array " in banner[0].split(b"\n")[0]):
        return _read_matrix(path, data, False, options)
    if len(sizes) == 3 and (suffix == ".mtx" or sizes[0] == sizes[1] or options.two_mode):
        return _read_matrix(path, data if data[1:2] == b"%" else b"%" + data, False, options)
    from fedpca.readers.graphs.edge_lists import read_edge_list
    from fedpca.readers.graphs.numbered import read_dimacs, read_metis

    listing = read_metis(path, data, options) if suffix in (".graph", ".metis") else None
    return listing or read_dimacs(path, data, options) or read_edge_list(path, data, options)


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
        while block := file.read(_BLOCK_BYTES):
            if (size := content.tell() + content.write(block)) > MAX_FILE_BYTES:
                raise _too_large(path)
            # Edges end with a line, a tag or a bracket.
            endless = len(block) == _BLOCK_BYTES and not any(end in block for end in b"\n\r>]")
            if endless or size > max(_BLOCK_BYTES, _MOST_PACKING * path.stat().st_size):
                raise InputError(
                    f"{path} unpacks to one huge line, or to the same text over and over.",
                    "Save the graph with one edge on each line.",
                )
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
            check_size(max(rows, columns), entries // 2)
            matrix = sparse.coo_array(matrix_market.mmread(io.BytesIO(data), spmatrix=False))
    except InputError:
        raise
    except (ValueError, OverflowError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        what = "a matrix from scipy.sparse.save_npz" if zipped else "Matrix Market"
        raise InputError(
            f"{path} cannot be read as {what}: {str(error).rstrip('.')}.", "Save it again."
        ) from error
    return objects.from_sparse(matrix, options, first_name=0 if zipped else 1)
