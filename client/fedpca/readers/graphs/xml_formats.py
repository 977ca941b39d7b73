"""GraphML and GEXF. Nodes and edges count at any depth, since both formats can nest graphs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fedpca.readers.graphs.described import by_label
from fedpca.readers.graphs.listing import Listing
from fedpca.readers.graphs.objects import with_attributes
from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.errors import InputError

_NUMBERS = ("int", "integer", "long", "float", "double")

Values = dict[str, str | float | None]


def read_xml(path: Path, data: bytes, form: str, options: GraphOptions) -> Listing:
    try:
        root = ElementTree.fromstring(data)
        if root.find(".//{*}hyperedge") is not None:
            raise ValueError("it has hyperedges, which join more than two nodes")
        nodes, edges = root.findall(".//{*}node"), root.findall(".//{*}edge")
        positions = {node.attrib["id"]: at for at, node in enumerate(nodes)}
        if len(positions) < len(nodes):
            raise ValueError("two nodes have the same id")
        ends = [
            [positions.setdefault(edge.attrib[end], len(positions)) for end in ("source", "target")]
            for edge in edges
        ]
        values = list(_graphml(root, edges, "edge") if form == "GraphML" else _gexf(root, edges))
        if form == "GraphML":
            labels = [str(own.get("name") or "") for own in _graphml(root, nodes, "node")]
        else:
            labels = [node.get("label", "") for node in nodes]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} cannot be read as {form}: {fault[:200]}.", "Correct it, or save it again."
        ) from error
    names = {name for own in values for name in own}
    ids = list(positions)
    listing = with_attributes(
        ids, ends, {n: [own.get(n) for own in values] for n in names}, options
    )
    # In GraphML the id is the name, unless it is the mere counter that igraph writes.
    if form == "GraphML" and ids != [f"n{number}" for number in range(len(ids))]:
        return listing
    return by_label(listing, labels + [""] * (len(ids) - len(labels)))


def _typed(text: str | None, kind: str | None) -> str | float | None:
    return float(text) if text and text.strip() and kind in _NUMBERS else text or None


def _graphml(root: Element, items: Sequence[Element], domain: str) -> Iterator[Values]:
    keys = [key for key in root.findall("{*}key") if key.get("for", "all") in (domain, "all")]
    known = {k.attrib["id"]: (k.get("attr.name", k.attrib["id"]), k.get("attr.type")) for k in keys}
    defaults = [(key.attrib["id"], key.findtext("{*}default")) for key in keys]
    for item in items:
        given = [(data.attrib["key"], data.text) for data in item.findall("{*}data")]
        yield {
            known[key][0]: _typed(text, known[key][1])
            for key, text in defaults + given
            if text and key in known
        }


def _gexf(root: Element, edges: Sequence[Element]) -> Iterator[Values]:
    declared = root.findall(".//{*}attributes[@class='edge']/{*}attribute")
    known = {a.attrib["id"]: (a.get("title", a.attrib["id"]), a.get("type")) for a in declared}
    for edge in edges:
        own: Values = {"weight": float(edge.attrib["weight"])} if "weight" in edge.attrib else {}
        for value in edge.findall("{*}attvalues/{*}attvalue"):
            name, kind = known.get(key := value.get("for", ""), (key, None))
            own[name] = _typed(value.get("value"), kind)
        yield own
