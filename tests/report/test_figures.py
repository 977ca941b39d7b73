"""What the report says and draws, read back from its files."""

import html
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedpca.model.communities import GraphFit
from fedpca.output.report.axes import Axis
from fedpca.output.report.colors import BLUE, GREY, Coloring
from fedpca.output.report.communities import write_report
from fedpca.output.report.names import shortened
from fedpca.output.report.study import write_report as write_study
from fedpca.output.report.thinning import MOST_POINTS, rows_to_draw
from support.memory import study
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [60, 70, 80], 6)


@pytest.fixture(scope="module")
def result():
    return study(PARTS, k=3)


def words(folder):
    return html.unescape((folder / "report.html").read_text("utf-8"))


def texts(folder, name):
    """The words of a figure file, which must be well-formed."""
    drawing = ElementTree.parse(folder / "figures" / f"{name}.svg")
    return [element.text for element in drawing.iterfind(".//{*}text")]


def plot_data(folder):
    page = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search('id="scatter-data">(.*?)</script>', page)[1])


def test_a_site_reads_what_left_it_and_what_was_dropped(cluster, tmp_path):
    parts = spiked(np.random.default_rng(0), [60, 70, 80], 300)
    for part in parts:
        part[:, 3], part[0, 5] = 7, np.nan
    cluster.create(k=2, method="exact")
    result = cluster.join_all(parts)[1]
    result.save(tmp_path / "out")
    said = words(tmp_path / "out")
    assert "2 principal components of 210 rows and 300 features at 3 sites, equal to" in said
    assert "this site's own rows" in said
    assert "1 feature left out (the same in all rows, or in all but a few)" in said
    assert "3 cells missing." in said
    products = sum(entry.kind == "product" for entry in cluster.sites["b"].audit())
    assert f"direction</td><td>{products} times, " in said
    assert len(plot_data(tmp_path / "out")["ids"]) == 70
    figures = {path.stem for path in (tmp_path / "out/figures").iterdir()}
    assert figures == {
        "scores",
        "scree",
        "convergence",
        "loadings-PC1",
        "loadings-PC2",
        "biplot-PC1-PC2",
    }
    largest = result.model.features[np.abs(result.components[:, 1]).argmax()]
    assert largest in texts(tmp_path / "out", "loadings-PC2")
    assert f"{100 * result.summary['explained_variance_ratio'][0]:.1f}" in texts(
        tmp_path / "out", "scree"
    )


def test_one_shot_says_where_the_sites_disagree(tmp_path):
    rng = np.random.default_rng(0)
    parts = [
        rng.normal(size=(200, 6)) * (1 + 19 * np.eye(6)[0] + 5 * np.eye(6)[n]) for n in (1, 2, 3)
    ]
    study(parts, k=2, method="one-shot").save(tmp_path / "out")
    assert "the sites disagree on PC2, so do not rely on it" in words(tmp_path / "out")
    bars = list(map(float, texts(tmp_path / "out", "agreement")[-2:]))
    assert bars == pytest.approx([1, 1 / 3], abs=0.05)


@pytest.mark.parametrize("labels", [None, pl.DataFrame({"ward": ["x", "y", None] * 20})])
def test_a_wrong_color_by_costs_only_a_warning(result, tmp_path, caplog, labels):
    replace(result, labels=labels).save(tmp_path / "out", color_by="wrad")
    assert "'wrad' names no label column" in caplog.text
    assert len(pl.read_csv(tmp_path / "out/scores.csv")) == 60
    if labels is not None:
        assert "The labels are 'ward'" in caplog.text
        assert texts(tmp_path / "out", "scores")[-4:] == ["ward", "x", "y", "(missing)"]


def test_a_report_that_fails_does_not_cost_the_result(result, tmp_path, caplog):
    replace(result, facts=replace(result.facts, agreement=["?"])).save(tmp_path / "out")
    assert "The report could not be drawn" in caplog.text
    assert len(pl.read_csv(tmp_path / "out/scores.csv")) == 60


def test_one_component_and_text_that_xml_forbids(tmp_path):
    labels = pl.DataFrame({"^a.*$": ["\x00<", "é\x1b"] * 30})
    replace(study(PARTS, k=1), labels=labels).save(tmp_path / "out")
    assert {"Row", "^a.*$", "\ufffd<", "é\ufffd"} <= set(texts(tmp_path / "out", "scores"))
    assert (tmp_path / "out/scores.csv").read_text("utf-8").startswith("^a.*$,PC1\n\x00<,")


def test_loadings_lie_along_the_genome(result, tmp_path):
    extras = {
        "chromosome": np.array(["10", "2", "2", "X", "1", "10"]),
        "position": np.array([900, 50, 1000, 1000, 1000, 1000]),
    }
    components = np.full((6, 3), 0.1)
    components[1, 0] = -0.9
    model = replace(result.model, features=list("uvwxyz"), components=components, extras=extras)
    replace(result, model=model).save(tmp_path / "out")
    found = texts(tmp_path / "out", "loadings-PC1")
    assert found[:7] == ["PC1", "largest: v at 2:50", "1", "2", "10", "X", "Chromosome"]


def test_many_rows_are_thinned_but_outliers_and_small_groups_stay(result, tmp_path):
    count = 300_000
    scores = np.random.default_rng(0).normal(size=(count, 3))
    scores[7, 2], scores[8, 0] = 6.5, -1e6
    labels = pl.select(
        id=pl.int_range(count).cast(pl.String),
        kind=pl.when(pl.int_range(count) < count - 30)
        .then(pl.lit("many"))
        .otherwise(pl.lit("few")),
    )
    fitted = np.arange(count) != 9
    rows = {"fitted": fitted, "reason": np.where(fitted, "", "ledger")}
    replace(result, scores=scores, labels=labels, rows=rows, ids=None).save(
        tmp_path / "out", color_by="kind"
    )
    drawn = set(map(int, plot_data(tmp_path / "out")["ids"]))
    assert len(drawn) == MOST_POINTS
    assert {7, 8, 9, *range(count - 30, count), *scores.argmax(axis=0)} <= drawn
    assert "Of 300,000 points, 20,000 are drawn" in words(tmp_path / "out")
    assert texts(tmp_path / "out", "scores")[-1].startswith("20,000 of 300,000 points")
    assert (tmp_path / "out/report.html").stat().st_size < 4e6


def test_thinning_copes_with_rows_that_are_all_alike():
    rows = rows_to_draw([np.ones((25_000, 1)), np.ones((3, 1))])
    assert len(set(rows)) == MOST_POINTS


@given(st.floats(-1e15, 1e15), st.floats(0, 1e3), st.sampled_from([1e-12, 1, 1e9]))
def test_an_axis_holds_its_values_and_its_ticks_tell_the_truth(low, extent, unit):
    values = np.array([low, low + extent]).round(6) * unit
    axis = Axis.around("", values)
    assert axis.low < values[0] <= values[1] < axis.high
    assert 2 <= len(axis.ticks) <= 8
    for at, text in axis.ticks:
        read = float(text.replace("−", "-").replace(",", ""))
        assert abs(read - at) < (axis.high - axis.low) / 1000


def test_groups_never_look_alike_and_numbers_get_ranges():
    names = Coloring.of("x", [f"g{n}" for n in range(40) for _ in range(50 - n)])
    assert len({(group.color, group.shape) for group in names.groups}) == len(names.groups) == 26
    assert names.groups[names.codes[-1]].name == "(15 others)"
    ages = Coloring.of("age", [str(age) for age in range(60, 0, -1)])
    assert [group.name for group in ages.groups[:2]] == ["1 to 10", "11 to 20"]
    assert list(ages.codes[[0, -1]]) == [5, 0]


@given(st.lists(st.text("ab_", max_size=60), unique=True), st.sampled_from([12, 20, 36]))
def test_shortened_names_fit_and_stay_distinct(names, most):
    names += ["a" * 30 + name + "b" * 30 for name in names]
    short = shortened(names, most)
    assert len(set(short.values())) == len(set(names))
    assert all(len(text) <= most for text in short.values())
    assert all(short[name] == name for name in names if len(name) <= most)


def test_long_names_show_where_they_differ(result, tmp_path):
    visits = [f"{side} at visit {n}" for side in ("left", "right") for n in (1, 2, 3)]
    names = [
        f"Systolic blood pressure, seated, {v}, mean of three readings in mmHg" for v in visits
    ]
    labels = pl.DataFrame({"arm": names * 10})
    replace(result, model=replace(result.model, features=names), labels=labels).save(tmp_path)
    for figure in ("loadings-PC1", "scores"):
        shown = texts(tmp_path, figure)
        assert all(sum(visit in text for text in shown) == 1 for visit in visits)


def test_findings_stand_first_under_the_name_of_the_study(result, tmp_path):
    found = {"kind": "dominant", "features": ["x"], "message": "<x> is most of PC1."}
    summary = result.summary | {"study": "hearts", "findings": [found], "n_signal": 2}
    write_study(tmp_path, result.model, summary, {"oslo": result}, None)
    body = re.sub("<[^>]*>", "|", (tmp_path / "report.html").read_text().split("<body>")[1])
    first = [html.unescape(text) for text in body.split("|") if text.strip()]
    assert first[:3] == ["Study hearts, at oslo", "Findings", "<x> is most of PC1."]
    bars = ElementTree.parse(tmp_path / "figures/scree.svg").findall("{*}rect")[1:]
    assert [bar.get("fill") for bar in bars] == [BLUE, BLUE, GREY]
    assert "From PC3 on" in words(tmp_path)


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        (["comment", "visit_date", "patient_id"], {}, "patient_id"),
        (["batch_id", "comment"], {}, "comment"),
        (["comment", "code"], {"id": "code"}, "code"),
        (["age", "patient_id", "Sample ID"], {"id": "age"}, "Sample ID"),
    ],
)
def test_rows_go_by_their_id_and_not_by_another_label(tmp_path, columns, options, expected):
    cells = {
        "comment": [f"seen by nurse {n}" for n in range(60)],
        "visit_date": [f"{1950 + n}-01-01" for n in range(60)],
        "patient_id": [f"P{n // 3}" for n in range(60)],
        "Sample ID": [f"S{n}" for n in range(60)],
        "batch_id": [f"B{n % 8}" for n in range(60)],
        "code": [f"c{n % 55}" for n in range(60)],
        "age": [20 + n % 45 for n in range(60)],
    }
    labels = pl.DataFrame({name: cells[name] for name in columns})
    study([labels.hstack(pl.from_numpy(p[:60])) for p in PARTS], k=2, **options).save(tmp_path)
    assert sorted(plot_data(tmp_path)["ids"]) == sorted(cells[expected])


def test_a_cluster_has_one_colour_at_every_site(result, tmp_path):
    colors = []
    for present in ([1, 2, 3], [1, 3]):
        rows = result.rows | {"cluster": np.resize(present, 60)}
        replace(result, rows=rows).save(tmp_path, overwrite=True)
        assert texts(tmp_path, "scores")[-4:] == ["cluster", "1", "2", "3"]
        drawn = ElementTree.parse(tmp_path / "figures/scores.svg").find("*[@class='points']")
        colors.append({path.get("stroke") for path in drawn})
    assert colors[0] - colors[1] == {Coloring.of("", ["1", "2", "3"]).groups[1].color}


def test_the_angles_of_a_biplot_are_the_correlations(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 2)) * [3, 1] @ rng.normal(size=(2, 5)) + rng.normal(
        0, 0.01, (600, 5)
    )
    result = study(np.split(rows, 3), k=2)
    result.save(tmp_path)
    drawing = ElementTree.parse(tmp_path / "figures/biplot-PC1-PC2.svg")
    shafts = [
        re.findall(r"[\d.]+", arrow.get("d"))[:4] for arrow in drawing.findall("*[@class='arrow']")
    ]
    arrows = np.diff(np.array(shafts, float).reshape(-1, 2, 2), axis=1)[:, 0]
    order = list(map(result.model.features.index, texts(tmp_path, "biplot-PC1-PC2")[-5:]))
    lengths = np.hypot(*arrows.T)
    cosines = arrows @ arrows.T / np.outer(lengths, lengths)
    np.testing.assert_allclose(cosines, np.corrcoef(rows[:, order].T), atol=0.02)


def test_the_adjacency_matrix_is_in_block_order(tmp_path):
    labels = np.arange(20) % 2
    edges = np.argwhere(np.triu(labels[:, None] == labels, 1))
    graph = GraphFit(
        nodes=[f"<n{n}>" for n in range(20)],
        labels=labels,
        confidence=np.ones(20),
        isolated=np.zeros(20, bool),
        embedding=np.column_stack([np.ones(20), labels - 0.5]),
        eigenvalues=np.array([0.53, 0.53, -0.06]),
        threshold=0.35,
        block_matrix=np.eye(2) * 0.75,
        edges=edges,
        weights=None,
        summary={"remote": False, "notes": [], "structure": True, "k_estimated": False}
        | {"modularity": 0.5, "conductance": [0, 0], "directed": False},
    )
    write_report(tmp_path, graph)
    drawn = np.zeros((20, 20), bool)
    strokes = re.findall(r"M(\d+) (\d+)\.5H(\d+)", (tmp_path / "figures/adjacency.svg").read_text())
    for start, row, end in np.array(strokes, int):
        drawn[row, start:end] = True
    np.testing.assert_array_equal(drawn, np.kron(np.eye(2), np.ones((10, 10))) - np.eye(20))
    assert texts(tmp_path, "blocks")[:4] == ["0.75", "0", "0", "0.75"]
    assert "20 nodes and 90 edges falls into 2 communities" in words(tmp_path)
    assert "threshold, 0.35" in words(tmp_path)
    assert set(plot_data(tmp_path)["ids"]) == set(graph.nodes)
