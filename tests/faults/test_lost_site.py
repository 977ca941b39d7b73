"""A site that is gone for good, before and after the first sum."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedpca import RefusedError, StudyFailedError
from support.interrupting import StopAt, eventually
from support.oracles import sin_theta, spiked, svd_pca

PARTS = spiked(np.random.default_rng(0), [150] * 4, 400, (30.0, 6.0, 3.0))


def test_the_others_go_on_if_each_agrees_and_no_sum_was_sent(cluster):
    cluster.enroll("d")
    cluster.create(k=2, method="exact")
    a, b, c, _ = cluster.sites.values()
    asked = []

    def consent(text):
        asked.append(text)
        return True

    with ThreadPoolExecutor() as pool:
        joins = [
            pool.submit(site.join, "study", part, consent=consent)
            for site, part in zip((a, b, c), PARTS, strict=False)
        ]
        eventually(lambda: a.status("study").awaited == ("d",))
        assert a.drop("study", "d").plan.sites == ("a", "b", "c")
    assert len(asked) == 6
    pooled = svd_pca(np.vstack(PARTS[:3]), 2)[0]
    assert all(sin_theta(join.result().components, pooled) < 1e-3 for join in joins)


def test_no_site_is_dropped_after_a_sum_or_below_three(cluster):
    cluster.create("three", k=2)
    with pytest.raises(RefusedError, match="Fewer than 3"):
        cluster.sites["a"].drop("three", "c")
    cluster.enroll("d")
    cluster.create(k=2, method="exact")
    cluster.join_all(PARTS, progress=StopAt(6))
    with pytest.raises(RefusedError, match="would show its part"):
        cluster.sites["a"].drop("study", "d")


def test_at_the_deadline_the_others_get_the_estimate_so_far(cluster, monkeypatch):
    plan = cluster.create(k=3, method="exact")
    cluster.join_all(PARTS[:3], progress=StopAt(8))
    cluster.stop()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 121)
    assert time.time() > plan.deadline
    cluster.start()
    with pytest.raises(StudyFailedError, match="only the estimate so far") as late:
        cluster.sites["a"].join("study", PARTS[0], consent=True)
    result = late.value.result
    assert late.value.status == 4
    assert result.summary["stopped"] == "deadline"
    assert len(result.summary["component_residuals"]) == result.components.shape[1]
    assert sin_theta(result.components[:, :1], svd_pca(np.vstack(PARTS[:3]), 1)[0]) < 0.05
