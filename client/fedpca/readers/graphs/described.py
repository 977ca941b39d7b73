"""GML and Pajek: formats that describe the nodes as well as the edges."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedpca.readers.graphs import objects
from fedpca.readers.graphs.listing import Listing
from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError


def read(path: Path, data: bytes, form: str, options: GraphOptions) -> Listing:
    import networkx as nx  # type: ignore[import-untyped, unused-ignore]

    try:
        if form == "GML":
            # Files repeat edges without saying so.
            text = re.sub(r"(\bgraph\s*\[)", r"\1 multigraph 1 ", data.decode(), count=1)
            graph = nx.parse_gml(text, label="id")
        else:
            graph = _parse_pajek(data.decode(), nx.MultiDiGraph())
    except InputError:
        raise
    except (
        nx.NetworkXError,
        SyntaxError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{path} cannot be read as {form}: {str(error).rstrip('.')[:200]}.",
            "Correct it, or save it again.",
        ) from error
    listing = replace(objects.from_networkx(graph, options), nodes=list(map(str, graph)))
    return by_label(listing, [str(label) for _, label in graph.nodes(data="label", default="")])


def by_label(listing: Listing, labels: list[str]) -> Listing:
    """A node goes by its label, else its id. Labels that repeat name nobody, so all go by id."""
    names = [label or own for own, label in zip(listing.nodes, labels, strict=True)]
    if len(set(names)) == len(names):
        return replace(listing, nodes=names)
    note = "Nodes are named by their ids, because their labels repeat."
    return replace(listing, notes=[note, *listing.notes])


def _parse_pajek(text: str, graph: Any) -> Any:
    """networkx's own reader needs a line for each node, and merges nodes of one label."""
    section, row = "", 0
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("%"):
            continue
        words = shlex.split(line) if '"' in line else line.split()
        if words[0].startswith("*"):
            section, row = words[0].lower(), 0
            if section == "*vertices":
                check_size(int(words[1]), 0)
                graph.add_nodes_from(range(1, int(words[1]) + 1))
        elif section == "*vertices":
            graph.nodes[int(words[0])]["label"] = "".join(words[1:2])
        elif section == "*matrix":
            row += 1
            edges = ((row, column, float(word)) for column, word in enumerate(words, 1))
            graph.add_weighted_edges_from(edge for edge in edges if edge[2])
        elif section in ("*edges", "*arcs", "*edgeslist", "*arcslist"):
            listed = section.endswith("list")
            source, *targets = map(int, words if listed else words[:2])
            if not all(node in graph for node in (source, *targets)) or not (listed or targets):
                raise ValueError(f"line {number} lacks a node, or names one that is not declared")
            weighted = not listed and words[2:] and not words[2][0].isalpha()
            weight = {"weight": float(words[2])} if weighted else {}
            graph.add_edges_from(((source, target) for target in targets), **weight)
    return graph
