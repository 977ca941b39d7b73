"""What the difference between two solves shows to a coordinator that knows the rotation."""

import numpy as np
import pytest

from fedpca.steps.refill import solve
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.transport.parcel import Parcel
from genotypes.filesets import write_sites
from missing.holed import cohorts, holed, low_rank, thinned
from support.memory import MemoryStudy
from support.rebuilding import genomes_rebuilt, sums


def refilled(study, site="s002"):
    return set(study.studies[site].memory.get("refilled", ()))


def differences(study):
    """Between each scatter matrix and the next, in features, both about the first centre."""
    site, opened = study.studies["s000"], []
    trace, offset = None, np.zeros(site.rows.dim)
    for asked, answers in study.log:
        notices = asked.question
        if "scaling/squares" in notices:
            first = trace = notices["scaling/squares"].sum()
        if "refilled/mean" in notices:
            trace = first * notices["refilled/growth"]
            offset = site.rotate(notices["refilled/mean"][:, None], back=True)[:, 0]
        if asked.kind == "scatter":
            total = fixedpoint.decode(sum(answer["product"] for answer in answers.values()), trace)
            scatter = site.rotate(site.rotate(total, back=True).T, back=True)
            opened.append(scatter + site.pooled_rows * np.outer(offset, offset))
    return np.diff(opened, axis=0)


def lone_gap(copies, **limits):
    """Half the rows lack five features, and one row alone lacks another. How well does it show?"""
    rng = np.random.default_rng(0)
    a, b, c = (part + rng.normal(0, 3, part.shape) for part in low_rank())
    c[:100, :5] = np.nan
    c[150 : 150 + copies] = c[150]
    c[150 : 150 + copies, 9] = np.nan
    study = MemoryStudy([a, b, c], k=2, method="exact", **limits)
    study.run()
    row, shown = (c[150] - np.nanmean([a, b, c], axis=(0, 1)))[10:], differences(study)[0, 9, 10:]
    return study, abs(shown @ row) / (np.linalg.norm(shown) + 1e-3) / np.linalg.norm(row)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_row_that_alone_lacks_a_feature_is_not_refilled(copies):
    assert lone_gap(copies, max_leverage=1)[1] > 0.99
    study, likeness = lone_gap(copies)
    assert likeness < 0.01
    assert refilled(study) == set(range(100))


def test_a_row_in_which_two_patterns_of_gaps_differ_is_not_refilled():
    a, b, c = low_rank()
    c[:100, :6] = np.nan
    c[150, 0] = np.nan
    study = MemoryStudy([a, b, c], k=2)
    study.run()
    assert refilled(study) == set(range(100))


def test_gaps_in_a_few_rows_change_no_sum():
    a, b, c = low_rank(n=40, d=20)
    c[:19, :3] = np.nan
    study = MemoryStudy([a, b, c], k=2)
    result = study.run()[0]
    assert "refills" not in result.summary
    assert not sums(study, "refill")[0][1]["squares"]
    assert np.abs(differences(study)).max() < 1e-9


def test_sparse_people_among_nearly_complete_ones_are_not_refilled(tmp_path):
    a, b, c = cohorts(n=240, d=2000)
    shares = np.where(np.arange(80) < 2, 0.9, 0.08)[:, None]
    study = MemoryStudy(write_sites(tmp_path, [a, b, thinned(c, shares)]), k=2)
    study.run()
    assert refilled(study) and not refilled(study) & {0, 1}


@pytest.mark.parametrize("sparse", [24, 80])
def test_no_genome_is_rebuilt_from_all_the_solves(tmp_path, sparse):
    a, b, c = cohorts(n=240, d=2000)
    parts = [a, b, thinned(c, 0.45 * (np.arange(80) % (80 / sparse) < 1)[:, None])]
    study = MemoryStudy(write_sites(tmp_path, parts), k=2)
    assert study.run()[0].summary["refills"]
    assert sum(len(question["block"].T) for question, _ in sums(study, "product")) <= 80
    assert genomes_rebuilt(study, parts).max() < 0.9


def test_a_site_that_answers_no_more_leaves_the_estimate_so_far(monkeypatch):
    def stop(study):
        restart(study)
        refills.append(study)
        if refills.count(study) == 2:
            study.memory["watched"] = np.array([0])

    refills, restart = [], solve.watch.restart
    monkeypatch.setattr(solve.watch, "restart", stop)
    a, b, c = low_rank(n=100, d=400)
    summary = MemoryStudy([a, b, holed(c, 0.45)], k=2).run()[0].summary
    assert (summary["k"], summary["stopped"]) == (2, "watch")
    assert max(summary["component_residuals"]) <= 0.02


def test_a_site_does_not_refill_under_a_plan_of_mean_filling():
    def announce(_, question):
        if question.kind != "scatter":
            return question
        arrays = {"estimate/block": np.eye(40)[:, :2]}
        return type(question)(question.round, "refill", Parcel.pack(arrays))

    a, b, c = low_rank()
    with pytest.raises(ProtocolError, match="plan does not allow"):
        MemoryStudy([a, b, holed(c, 0.3)], k=2, method="exact", missing="mean").run(announce)
