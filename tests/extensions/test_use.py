"""The options beyond plain PCA as users meet them: refusals, files, the report and restarts."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fedpca
from fedpca_common.errors import DeadlineError, InputError, StudyFailedError
from fedpca_common.protocol.plan import Plan, StudyOptions
from fedpca_server.steps.study import Study
from support.cluster import run
from support.extensions import amounts, blobs
from support.interrupting import Interrupted, StopAt
from support.memory import MemoryStudy, study

ROWS = amounts(np.random.default_rng(0), 450, 12, 3)
SOLVERS = [{"robust": True}, {"sparse": 4}, {"nonnegative": True}, {}]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"map": True, "method": "one-shot"}, "one-shot shares none"),
        ({"map": True, "k": 1}, "pairs of components"),
        ({"clusters": 3, "epsilon": 1}, "does not cover"),
        ({"robust": True, "sparse": 5}, "--robust and --sparse each"),
        ({"nonnegative": True, "center": "site"}, "subtracts no centre"),
        ({"robust": True, "center": "site"}, "median of all"),
        ({"variable_features": 5, "k": 10}, "fewer than -k"),
        ({"variable_features": 20, "sparse": 30}, "fewer than --sparse"),
        *(({"clusters": value}, "--clusters is") for value in (0, 1, 51, 2.5, "many", True)),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        StudyOptions(**options)


def test_a_number_of_clusters_has_one_spelling_in_the_plan():
    plan = Plan.draft("x", "abc", StudyOptions(clusters=np.int64(3)))
    assert Plan.from_proto(plan.to_proto()) == plan
    assert plan.clusters == "3"


@pytest.mark.parametrize("options", [{"nonnegative": True}, {"variable_features": 5}])
def test_negative_values_stop_a_site_before_it_sends_anything(options):
    with pytest.raises(InputError, match="has negative values"):
        MemoryStudy(np.split(ROWS - 1, 3), k=2, **options)


@pytest.mark.parametrize("options", SOLVERS)
def test_a_saved_model_scores_rows_as_the_study_did_with_gaps_and_all_options(options, tmp_path):
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.03, np.nan, ROWS)
    parts = np.split(rows, 3)
    result = study(parts, k=3, variable_features=10, clusters=2, map=True, **options)
    result.save(tmp_path / "out", report=False)
    assert np.isfinite(result.scores).all()
    np.testing.assert_allclose(fedpca.load(tmp_path / "out").transform(parts[0]), result.scores)


@pytest.mark.parametrize("options", SOLVERS)
def test_a_site_resumes_at_every_kind_of_round(cluster, options):
    options, parts = {"k": 2, "tol": 1e-2, "clusters": 2, "map": True, **options}, np.split(ROWS, 3)
    whole = MemoryStudy(parts, **options)
    expected = whole.run()[0]
    cluster.create(**options)
    first, *others = cluster.sites.values()
    stops = sorted({whole.kinds.index(kind) + 2 for kind in whole.kinds[4:-2]})
    with ThreadPoolExecutor(2) as pool:
        for site, part in zip(others, parts[1:], strict=True):
            pool.submit(site.join, "study", part, consent=True)
        for number in stops:
            with pytest.raises(Interrupted):
                first.join("study", parts[0], consent=True, progress=StopAt(number))
        result = first.join("study", parts[0], consent=True)
    np.testing.assert_allclose(result.components, expected.components, atol=1e-6)
    assert list(result.rows["cluster"]) == list(expected.rows["cluster"])


@pytest.mark.parametrize("options", [{"sparse": 5}, {"nonnegative": True}])
def test_too_few_rounds_give_the_last_estimate_or_say_that_there_is_none(options):
    parts = np.split(amounts(np.random.default_rng(0), 300, 300, 3), 3)
    assert study(parts, k=2, max_rounds=3, **options).summary["stopped"] == "rounds"
    with pytest.raises(StudyFailedError, match="no estimate yet"):
        study(parts, k=2, max_rounds=1, **options)


def test_the_components_outlast_a_site_that_is_lost_among_the_clusters(monkeypatch):
    ask = Study.ask

    def late(self, round_, *arguments, **sizes):
        if round_.name == "mixture":
            raise DeadlineError("The deadline passed.")
        return ask(self, round_, *arguments, **sizes)

    expected = study(np.split(ROWS, 3), k=2)
    monkeypatch.setattr(Study, "ask", late)
    result = study(np.split(ROWS, 3), k=2, clusters=3)
    assert result.summary["unfinished"]
    assert "cluster" not in result.rows
    np.testing.assert_allclose(result.scores, expected.scores)


def test_clusters_and_the_map_reach_the_files_the_report_and_new_rows(tmp_path):
    parts, _ = blobs(np.random.default_rng(0), [300, 200, 100], 5, apart=10)
    for name, part in zip("abc", parts, strict=True):
        pd.DataFrame(part, columns=["<b>", *"wxyz"]).to_csv(tmp_path / f"{name}.csv", index=False)
    files, out = sorted(tmp_path.glob("*.csv")), tmp_path / "out"
    said = run("fedpca", "simulate", *files, "-k", "3", "--clusters", "auto", "--map", "--out", out)
    assert "3 clusters, with these numbers of rows: 300, 200, 100." in said
    assert len(json.loads((out / "summary.json").read_text())["clusters"]) == 3
    report = (out / "report.html").read_text()
    assert "density of all sites" in report
    assert "&lt;b&gt; (" in report
    run("fedpca", "project", out, files[1], "--out", tmp_path / "new.csv")
    for rows in map(pd.read_csv, (out / "sites" / "b" / "rows.csv", tmp_path / "new.rows.csv")):
        assert set(rows["cluster"]) == {2}
        assert rows["cluster_probability"].min() > 0.9
