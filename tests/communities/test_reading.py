import gzip

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from fedpca import InputError
from fedpca.api.communities import communities
from fedpca.readers.graphs.listing import Listing
from fedpca.readers.graphs.merging import merge, renumber
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.graphs.readers import read_graph


def edges_of(source, **options):
    """Each pair of names, with its weight."""
    listing = read_graph(source, GraphOptions(**options))
    merged = merge(listing)
    weights = np.ones(len(merged.edges)) if merged.weights is None else merged.weights
    names = np.array(list(map(str, listing.nodes)))[merged.edges].tolist()
    return dict(zip(map(frozenset, names), weights, strict=True))


def pairs(*edges):
    return {frozenset(edge[:2]): edge[2] if edge[2:] else 1 for edge in edges}


@pytest.fixture
def file(tmp_path):
    def write(content, name="graph.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n3 1\n3 4\n",
        "1\t2\r\n2\t3\r\n3\t1\r\n3\t4",
        "\ufeffsource,target\n1,2\n2,3\n3,1\n3,4\n",
        "left;right\n1;2\n2;3\n3;1\n3;4\n;\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n#a comment\n\n3\t1\n3\t4\n",
        "% sym\n  1   2 \n2\t3\n3 \t1\n3 4\n",
        '"1", "2"\n2, 3\n3 ,1\n3,4\n',
        "1 2 {}\n2 3 {}\n3 1 {}\n3 4 {}\n",
        "1,2\r2,3\r3,1\r3,4\r",
        ",1,2\n,2,3\n,3,1\n,3,4\n",
        '"V1" "V2"\n"1" 1 2\n"2" 2 3\n"3" 3 1\n"4" 3 4\n',
        "source,target\n1,2.0\n2,3.0\n3,1.0\n3,4.0\n",
        "1,2,\n2,3,\n3,1,\n3,4,\n",
        ",Source,Target,Type\n0,1,2,U\n1,2,3,U\n2,3,1,U\n3,3,4,U\n",
    ],
)
def test_edge_lists_as_people_save_them(file, text):
    expected = pairs("12", "23", "31", "34")
    assert edges_of(file(text)) == expected
    assert edges_of(file(gzip.compress(text.encode()), "graph.csv.gz")) == expected


@pytest.mark.parametrize(
    ("separator", "names"),
    [
        (" ", ["007", "7", "7.0", "123456789012345678901234567890"]),
        (" ", ["C#", "a#1", "NA", "null"]),
        (" ", ["#ai", "#ml", "#go", "#c"]),
        ("\t", ["Ada Byron", "Lee, Bo", "Åse", "=1+1"]),
        (",", ["New York", "São Paulo", "Oslo", "50%"]),
    ],
)
def test_names_are_opaque(file, separator, names):
    ring = list(zip(names, [*names[1:], names[0]], strict=True))
    assert edges_of(file("".join(separator.join(edge) + "\n" for edge in ring))) == pairs(*ring)


def test_a_header_above_text_names(file):
    body, expected = "ab,cd\ncd,ef\nef,ab\n", pairs(("ab", "cd"), ("cd", "ef"), ("ef", "ab"))
    assert edges_of(file("protein1,protein2\n" + body)) == expected
    assert edges_of(file("0,1\n" + body)) == expected
    with pytest.raises(InputError, match="--header or --no-header"):
        edges_of(file("boss,worker\n" + body))
    assert edges_of(file("boss,worker\n" + body), header=True) == expected
    assert len(edges_of(file("boss,worker\n" + body), header=False)) == 4


@pytest.mark.parametrize(
    "text",
    [
        "a b 2\nb c 0.5\nc a 0\n",
        "a b {'weight': 2}\nb c {'weight': 0.5, 'x': 1}\n",
        "from,to,year,weight\na,b,1999,1.5\nb,c,2000,.5\nb,a,2001,0.5\n",
        "from;to;weight\na;b;2\nb;c;0,5\n",
        "u,v,count\na,b,2\nb,a,2\nb,c,0.5\nc,b,0.5\n",
    ],
)
def test_weights_are_read(file, text):
    assert edges_of(file(text)) == pairs(("a", "b", 2), ("b", "c", 0.5))


def test_columns_that_may_be_weights_are_not_passed_over(file):
    path = file("from,to,year,calls\na,b,1999,2\nb,c,2000,3\n")
    with pytest.raises(InputError, match=r"'calls', 'year'.*--weight"):
        edges_of(path)
    assert edges_of(path, weight="calls") == pairs(("a", "b", 2), ("b", "c", 3))
    assert edges_of(path, unweighted=True) == pairs("ab", "bc")


def test_every_format_gives_the_same_graph(tmp_path):
    graph = nx.Graph(nx.karate_club_graph().edges(data=True))
    expected = pairs(*((str(u), str(v), w) for u, v, w in graph.edges(data="weight")))
    matrix = nx.to_scipy_sparse_array(graph, range(34))
    array = np.array(list(graph.edges(data="weight")))
    nx.write_gml(graph, tmp_path / "g.gml.gz")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    nx.write_pajek(graph, tmp_path / "g.net")
    sparse.save_npz(tmp_path / "g.npz", matrix)
    objects = [graph, matrix, sparse.triu(matrix), matrix.toarray(), array, array.astype(float)]
    objects += [array.tolist(), pd.DataFrame(array), igraph.Graph.TupleList(array, weights=True)]
    for source in [*objects, *tmp_path.iterdir()]:
        assert edges_of(source) == expected
    io.mmwrite(tmp_path / "g.mtx", matrix, symmetry="symmetric")
    from_one = {frozenset(str(int(name) + 1) for name in pair): w for pair, w in expected.items()}
    assert edges_of(tmp_path / "g.mtx") == from_one


def test_the_middle_column_of_a_sif_is_no_node(file):
    assert edges_of(file("1\tpp\t2\n2\tpd\t3\n", "g.sif")) == pairs("12", "23")


def test_a_first_line_of_counts_is_not_taken_for_an_edge(file):
    path = file("12 12\n" + "".join(f"{node} {(node + 1) % 12}\n" for node in range(12)))
    with pytest.raises(InputError, match="numbers of nodes and edges"):
        edges_of(path)
    assert len(edges_of(path, header=True)) == 12


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_data_frame_is_read_by_its_column_names(frame):
    columns = {"weight": [7, 8], "source": [1, 2], "target": [2, 3]}
    assert edges_of(frame(columns)) == pairs(("1", "2", 7), ("2", "3", 8))
    columns = {"kind": ["x", "y"], "from": ["a", "b"], "to": ["b", "c"], "calls": [7, 8]}
    assert edges_of(frame(columns)) == pairs(("a", "b", 7), ("b", "c", 8))


def test_a_gml_node_without_a_label_goes_by_its_id(file):
    text = 'graph [ node [ id 7 label "&#197;se" ] node [ id 9 ] edge [ source 7 target 9 ] ]'
    assert edges_of(file(text, "g.gml")) == pairs(("Åse", "9"))


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=40))
def test_merging_agrees_with_networkx(edges):
    expected = nx.Graph(edge for edge in edges if edge[0] != edge[1])
    merged = merge(Listing(list(range(8)), *np.array(edges).T))
    assert merged.counts["self_loops"] == sum(u == v for u, v in edges)
    assert sum(merged.counts.values()) + expected.number_of_edges() == len(edges)
    graph, positions = renumber(merged)
    sent = zip(np.repeat(positions, graph.counts), positions[graph.later], strict=True)
    assert nx.utils.graphs_equal(nx.Graph(sent), expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.txt", "", "empty"),
        ("g.txt", "# nothing\n\n", "empty"),
        ("g.csv", "source,target\n", "empty"),
        ("g.txt", "1 1\n2 2\n", "empty"),
        ("g.txt", "# c\n1 2\n2 3\n\n4\n3 1\n", "row 5, has 1 cell"),
        ("g.txt", "1 2\n2 3\n3 4 5\n3 1\n", "row 3, has 3 cells"),
        ("g.csv", "1,2\n2,\n3,1\n", "row 2, lacks"),
        ("g.csv", '1,2\n2,"3\n3,1\n', "row 2.*quote"),
        ("g.csv", "from,to,weight\n1,2,1\n2,3,-1\n", "row 3.*negative"),
        ("g.txt", "1 2 1\n2 3 heavy\n3 1 1\n", "row 2.*'heavy' is not a number"),
        ("g.csv", "a,b,heavy\nb,c,1\nc,a,1\n", "row 1.*'heavy' is not a number"),
        ("g.csv", "from,to,weight\na,b,1\nb,c,NA\n", "row 3.*missing"),
        ("g.csv", 'from,to,weight\na,b,1.5\nb,c,"1,016"\n', "row 3.*--decimal"),
        ("g.csv", "from,to,weight\n1,2,1\n2,3,1\n3,1,1\nTotal,6,3\n", "row 5.*sum up"),
        ("g.csv", "ab,cd\ncd,ef\nef,ab\nab,gh\ncd\n", "ends with 'cd'"),
        ("g.csv", "ab,cd\ncd,ef\nef,ab\nab,gh\ncd,\n", "ends with 'cd'"),
        ("g.csv", "ab,\nab,cd\ncd,ef\nef,ab\n", "row 1, lacks"),
        ("g.txt", "ab cd\ncd ef 1\nef ab 2\nab gh 2\n", "row 1, has 2 cells"),
        ("g.txt", b"# \xff\xfe\x81\n\x81\x8d b\n#c d\n", "not .* text"),
        ("g.csv", "0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n", "adjacency matrix"),
        ("g.txt.gz", gzip.compress(b"1 2\n" * 99, mtime=0)[:-9], "gzip"),
        ("g.gml", "graph [\nnode [ id 1 ]\nedge [ source 1 target 2 ] ]", "undefined target 2"),
        ("g.gexf", "<gexf>", "GEXF"),
        ("g.dot", "graph {}", "does not read"),
        ("g.txt", "a likes b\nb likes c\nc hates a\n", "kind of link"),
        ("g.sif", "a pp b c\nb pp c d\n", "one other node"),
        ("g.graphml", "<graphml><graph>", "GraphML"),
        ("g.net", "*Vertices 99999999999\n", "past the limit"),
        ("g.npz", "PK", "save_npz"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 1\n", "not square"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 x 1\n", "Line 3"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n9 9 9999999999\n", "limit"),
    ],
)
def test_bad_files_name_their_fault(file, name, content, message):
    with pytest.raises(InputError, match=message):
        communities(file(content, name))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.empty_graph(5), {}, "empty"),
        ([], {}, "empty"),
        (nx.path_graph(4), {"k": 5}, "above the number of nodes"),
        (nx.path_graph(4), {"k": 0}, "-k is 0"),
        (nx.path_graph(4), {"k": 3, "method": "sign"}, "two communities"),
        (nx.path_graph(4), {"weight": "calls"}, "no column or attribute"),
        (sparse.csr_array(np.ones((4, 5))), {}, "not square"),
        (np.ones((4, 5)), {}, "not square"),
        (sparse.csr_array([[0, -1], [-1, 0]]), {}, "negative"),
        (sparse.csr_array([[0, np.nan], [1, 0]]), {}, "missing"),
        (sparse.coo_array((10**9, 10**9)), {}, "past the limit"),
        (np.array([[0.5, 1], [1, 2], [2, 3]]), {}, "not whole"),
        (1 - np.eye(3), {}, "edges or an adjacency matrix"),
        (7, {}, "not a graph"),
        ("no-such-file.csv", {}, "missing"),
    ],
)
def test_bad_graphs_name_their_fault(graph, options, message):
    with pytest.raises(InputError, match=message):
        communities(graph, **options)


RING = pairs(*((str(n), str(n % 12 + 1)) for n in range(1, 13)))
LINES = "".join(f"{n},{n % 12 + 1}\n" for n in range(1, 13))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.csv", ("source,target\n" + LINES).encode("utf-16")),
        ("g.csv", ("Réseau des lits\n\nsource,target\n" + LINES).encode("cp1252")),
        ("g.csv", "Ward contacts,\nExported today, by us\n,\nsource,target\n" + LINES),
        ("g.csv", "sep=;\n" + LINES.replace(",", ";")),
        ("g.txt", "The ring of twelve\n" + LINES.replace(",", "|") + "End of report\n"),
        (
            "g.col",
            "c ring\np edge 12 12\n" + "".join(f"e {n} {n % 12 + 1}\n" for n in range(1, 13)),
        ),
        (
            "g.graph",
            "12 12\n" + "".join(f"{(n - 2) % 12 + 1} {n % 12 + 1}\n" for n in range(1, 13)),
        ),
        ("g.graph", LINES.replace(",", " ")),
        ("g.edges", "%MatrixMarket matrix coordinate pattern general\n12 12 12\n" + LINES),
        ("g.edges", "%%MatrixMarket matrix coordinate pattern general\n" + LINES),
    ],
)
def test_titles_encodings_and_numbered_formats(file, name, content):
    assert edges_of(file(content.replace(",", " ") if name == "g.edges" else content, name)) == RING


EDGES = [("Åse Berg", "Bo", 1250.5), ("Bo", "Cy", 980.25), ("Cy", "Åse Berg", 3), ("Cy", "Di", 2)]
TABLE = [("source", "target", "weight"), *EDGES]


def with_weights(*weights):
    return [TABLE[0], *((*edge[:2], weight) for edge, weight in zip(EDGES, weights, strict=True))]


@pytest.fixture(params=["csv", "xlsx"])
def saved(request, tmp_path):
    def save(rows):
        frame, path = pd.DataFrame(rows, dtype=object), tmp_path / f"g.{request.param}"
        if request.param == "csv":
            frame.to_csv(path, sep=";", header=False, index=False)
        else:
            frame.to_excel(path, header=False, index=False, engine="xlsxwriter")
        return path

    return save


@pytest.mark.parametrize(
    "rows",
    [
        [("Ward contacts",), ("Site:", "A"), (), *TABLE],
        [("Details", None, "Values"), ("person", "friend", "calls"), *EDGES],
        [TABLE[0], (None, None, "min"), *EDGES],
        [TABLE[0], ("-", "-", "-"), *EDGES[:2], (), *EDGES[2:]],
        [*TABLE, ("Total", None, 2235.75), ("Exported today",)],
        [*TABLE[:3], TABLE[0], *TABLE[3:]],
        [(None, *row) for row in TABLE],
        [("calls", "friend", "person"), *(edge[::-1] for edge in EDGES)],
        [(None, "boss", "worker", "calls"), *((n, *edge) for n, edge in enumerate(EDGES))],
        [(*row, "yes" if n else "seen") for n, row in enumerate(TABLE)],
        with_weights("1,250.5", "980.25", "３", "2e0"),
        with_weights("1.250,5", "980,25", 3, 2),
        with_weights("1\xa0250,5", "980,25", 3, 2),
        [TABLE[0], ("A\u030ase\xa0Berg", " Ｂｏ ", 1250.5), *EDGES[1:]],
    ],
)
def test_edge_lists_are_read_as_tables_are(saved, rows):
    assert edges_of(saved(rows)) == pairs(*EDGES)


@pytest.mark.parametrize("typed", ["CY", "Cy."])
def test_names_that_may_be_one_node_stop_until_told(saved, typed):
    path = saved([*TABLE[:-1], (typed, "Di", 2)])
    with pytest.raises(InputError, match=f"'{typed}'.*--similar-names"):
        edges_of(path)
    assert edges_of(path, similar_names="merge") == pairs(*EDGES)
    assert edges_of(path, similar_names="keep") == pairs(*EDGES[:-1], (typed, "Di", 2))


def test_whole_numbers_are_one_node_however_they_are_written(file, tmp_path):
    np.savetxt(tmp_path / "g.txt", [(n, n % 12 + 1) for n in range(1, 13)])
    assert edges_of(tmp_path / "g.txt") == RING
    path = file(LINES.replace("3,4", "３,4.0"))
    assert edges_of(path) == RING
    assert "merged with another: 2" in read_graph(path, GraphOptions()).notes[0]
    assert len(edges_of(file("1.1 1.10\n1.10 1\n1 1.0\n"))) == 3


def test_the_weight_may_come_before_numbered_nodes(file):
    expected = pairs(("1", "2", 7), ("2", "3", 8))
    assert edges_of(file("calls,node2,node1\n7,1,2\n8,2,3\n")) == expected


def test_the_first_row_is_held_against_all_the_edges(file):
    body = "".join(f"n{n},n{n + 1},1\n" for n in range(200)) + "n0,ann,1\n"
    assert len(edges_of(file("ann,bo,1\n" + body.replace(",1\n", ",1\r\n")))) == 202
    assert len(edges_of(file(("ann,bo\n" + body).replace(",1\n", "\n")))) == 202
    with pytest.raises(InputError, match="occur below too"):
        edges_of(file("ann,bo,heavy\n" + body))


def test_an_encoding_and_a_decimal_mark_can_be_named(file):
    path = file("from;to;weight\nŁódź;Brno;1.016\nBrno;Győr;2\n".encode("cp1250"))
    expected = pairs(("Łódź", "Brno", 1.016), ("Brno", "Győr", 2))
    assert edges_of(path, encoding="cp1250", decimal=".") == expected


def test_metis_has_weights_and_nodes_without_edges(file):
    path = file("% c\n4 2 011\n7 2 5\n7 1 5 4 3\n7\n7 2 3\n", "g.graph")
    assert edges_of(path) == pairs(("1", "2", 5), ("2", "4", 3))
    assert len(read_graph(path, GraphOptions()).nodes) == 4
    with pytest.raises(InputError, match="METIS"):
        edges_of(file("4 3\n2\n1 4\n\n2\n", "g.graph"))
    with pytest.raises(InputError, match="announces 3 edges and lists 2"):
        edges_of(file("p edge 3 3\ne 1 2\ne 2 3\n"))


def test_each_column_of_a_two_mode_list_has_its_own_nodes(file):
    body = "1 1\n1 2\n2 1\n"
    expected = pairs(("left1", "right1"), ("left1", "right2"), ("left2", "right1"))
    assert edges_of(file("% bip unweighted\n% 3 2 2\n" + body)) == expected
    assert edges_of(file(body), two_mode=True) == expected
    assert "--two-mode" in read_graph(file("boss worker\n" + body), GraphOptions()).notes[0]
    assert len(edges_of(sparse.csr_array(np.ones((2, 5))), two_mode=True)) == 10


def test_a_first_name_may_start_with_a_hash(file):
    path = file("#source target\n#ai bo\n#ml zed\nbo cy\ncy di\n#cy bo\n#just a remark\ndi bo\n")
    names = [("#ai", "bo"), ("#ml", "zed"), ("bo", "cy"), ("cy", "di"), ("di", "bo")]
    assert edges_of(path, header=False) == pairs(*names)
    assert "commented out: 1" in read_graph(path, GraphOptions(header=False)).notes[0]


def test_nested_graphml_loses_nothing(file):
    inner = '<graph><node id="b"/><node id="c"/><edge source="b" target="c"/></graph>'
    text = f'<graphml><graph><node id="a"/><node id="g">{inner}</node><edge source="a" target="b"/>'
    assert edges_of(file(text + "</graph></graphml>", "g.graphml")) == pairs("ab", "bc")


def test_gexf_parquet_and_workbooks(tmp_path):
    graph = nx.les_miserables_graph()
    expected, frame = pairs(*graph.edges(data="weight")), nx.to_pandas_edgelist(graph)
    nx.write_gexf(graph, tmp_path / "g.gexf")
    frame.to_parquet(tmp_path / "g.parquet")
    with pd.ExcelWriter(tmp_path / "g.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"id": list(graph), "kind": "person"}).to_excel(book, sheet_name="nodes")
        frame.to_excel(book, sheet_name="edges", startrow=2, startcol=1, index=False)
        book.sheets["edges"].write(0, 0, "Who meets whom")
    for path in tmp_path.iterdir():
        assert edges_of(path) == expected


@pytest.mark.parametrize("name", ["g.txt.gz", "g.gml.gz", "g.graphml.gz", "g.graph.gz"])
def test_a_packed_file_of_one_huge_line_is_refused_early(file, name):
    # Forty members unpack to 670 MB, and the last is cut short.
    packed = gzip.compress(b"1 " * 2**23, 1) * 40
    with pytest.raises(InputError, match="one huge line"):
        edges_of(file(packed[:-9], name))


def test_a_listing_in_the_order_of_its_nodes_has_no_direction():
    edges = np.array(nx.gnp_random_graph(200, 0.1, seed=0).edges)
    names = np.random.default_rng(0).permutation(200)
    assert merge(Listing(list(range(200)), *names[edges].T)).directions is None
    edges[::2] = edges[::2, ::-1]
    merged = merge(Listing(list(range(200)), *edges.T))
    graph, positions = renumber(merged)
    sent = np.column_stack((np.repeat(positions, graph.counts), positions[graph.later]))
    sent = np.where(graph.directions[:, None] == 2, sent, sent[:, ::-1])
    assert set(map(tuple, sent)) == set(map(tuple, edges))


CLUB = [(u, v, w) for u, v, w in nx.karate_club_graph().edges(data="weight")]
NAMED = [(f"p{u}", f"p{v}", w) for u, v, w in CLUB]


@pytest.fixture(params=[str, pd.read_csv, pl.read_csv])
def table(request, file):
    """The rows as a path, or as the data frame that is read from it."""

    def read(header, rows):
        lines = (",".join(map(str, row)) for row in rows)
        return request.param(file("\n".join([header, *lines]), "g.csv"))

    return read


@pytest.mark.parametrize("lead", ["E{}".format, int, lambda n: f"2026-01-{n % 28 + 1:02}"])
def test_the_ends_are_the_columns_that_share_names(table, lead):
    source = table("Nr,Von,Nach,Stärke", [(lead(n), *edge) for n, edge in enumerate(NAMED)])
    assert edges_of(source) == pairs(*NAMED)
    note = "The nodes are from 'Von' and 'Nach'. Columns not used: 'Nr'."
    assert note in read_graph(source, GraphOptions()).notes


def test_shared_names_are_sought_past_the_first_rows(table):
    edges = [(f"p{n}", f"p{(n + 300) % 700}") for n in range(700)]
    rows = [(f"E{n}", *edge) for n, edge in enumerate(edges)]
    assert edges_of(table("edge,one,two", rows), header=True) == pairs(*edges)


@pytest.mark.parametrize(
    "rows",
    [
        [(n, u, v) for n, (u, v, _) in enumerate(CLUB)],
        [(f"E{n}", u, v) for n, (u, v, _) in enumerate(CLUB)],
        [(f"E{n}", f"p{u}", f"club{v}") for n, (u, v, _) in enumerate(CLUB)],
    ],
)
def test_unclear_ends_stop(table, rows):
    with pytest.raises(InputError, match=r"which columns hold the nodes.*source and target"):
        edges_of(table("Nr,Von,Nach", rows))
    assert edges_of(table("Nr,source,target", rows)) == pairs(*(map_str(row[1:]) for row in rows))


def map_str(row):
    return tuple(map(str, row))


def test_whole_weights_are_not_taken_for_nodes(table):
    assert edges_of(table("Von,Nach,Stärke", CLUB)) == pairs(
        *((str(u), str(v), w) for u, v, w in CLUB)
    )


@pytest.mark.parametrize("header", ["source,target,weight", "Von,Nach,Stärke"])
def test_the_rules_on_names_hold_for_frames(table, header):
    rows = [*EDGES[1:], ("A\u030ase Berg ", "Bo", 1250.5)]
    assert edges_of(table(header, rows)) == edges_of(rows) == pairs(*EDGES)
    rows = [*EDGES[:-1], ("CY", "Di", 2)]
    for source in (table(header, rows), rows):
        with pytest.raises(InputError, match="--similar-names"):
            edges_of(source)
        assert edges_of(source, similar_names="merge") == pairs(*EDGES)


def test_nodes_that_are_no_text_keep_their_type():
    assert read_graph([(1, "a"), ("a ", 2)], GraphOptions()).nodes == [1, 2, "a"]


def test_curly_and_straight_apostrophes_are_one_node(table):
    rows = [("O'Neil", "D\u2019Arcy"), ("O\u2019Neil", "Bo")]
    source = table("source,target", rows)
    assert edges_of(source) == pairs(rows[0], ("O'Neil", "Bo"))
    assert "merged with another: 1" in read_graph(source, GraphOptions()).notes[0]
    assert edges_of(source, similar_names="keep") == pairs(*rows)


@pytest.mark.parametrize("header", ["userId,movieId,rating", "user,item,rating"])
def test_two_kinds_of_id_are_not_merged(table, header):
    rows = [(1, 1, 5), (1, 2, 4), (2, 1, 3), (2, 3, 1)]
    with pytest.raises(InputError, match=r"two kinds of ID.*--two-mode"):
        edges_of(table(header, rows))
    expected = pairs(*((f"left{u}", f"right{v}", w) for u, v, w in rows))
    assert edges_of(table(header, rows), two_mode=True) == expected
    assert edges_of(table("user_id,friend_id,rating", rows)) == pairs(("1", "2", 7), "23")


@pytest.mark.parametrize(
    ("title", "edges"), [("The club, 2026", NAMED), ("2025,2026", NAMED), ("The club, 12", CLUB)]
)
def test_a_title_with_a_number_is_no_edge(file, title, edges):
    path = file(f"{title}\n" + "".join(f"{u},{v}\n" for u, v, _ in edges))
    with pytest.raises(InputError, match=r"a title.*--header"):
        edges_of(path)
    assert edges_of(path, header=True) == pairs(*(map_str(edge[:2]) for edge in edges))


def test_the_advice_for_correlations_works():
    rng = np.random.default_rng(0)
    matrix = np.corrcoef(np.repeat(rng.normal(size=(2, 50)), 10, 0) + rng.normal(size=(20, 50)))
    with pytest.raises(InputError, match=r"negative.*matrix\.clip\(0\)") as caught:
        edges_of(matrix)
    assert "unweighted" not in str(caught.value)
    assert len(edges_of(matrix.clip(0))) == np.triu(matrix > 0, 1).sum()
    assert edges_of(sparse.csr_array(matrix).maximum(0)) == edges_of(matrix.clip(0))


def test_an_encoding_that_failed_is_not_suggested(file):
    path = file("from,to\nZoè,Bo\n".encode("mac-roman"))
    with pytest.raises(InputError, match="such as mac-roman or cp1250"):
        edges_of(path, encoding="windows-1252")
    assert edges_of(path, encoding="mac-roman") == pairs(("Zoè", "Bo"))
