from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fedpca import RefusedError, StudyFailedError
from fedpca_common.arrays import WIDE
from fedpca_common.crypto import fixedpoint
from fedpca_common.transport.parcel import Parcel
from fedpca_server.steps.study import sum_answers
from support.memory import MemoryStudy
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [80] * 4, 400)


def looks_uniform(array):
    """The keys are fresh in each run, so the threshold leaves no room for bad luck."""
    return chisquare(np.bincount(array.reshape(-1).view(np.uint8), minlength=256)).pvalue > 1e-9


@pytest.mark.parametrize(
    "options", [{"method": "one-shot", "encrypt": True}, {}, {"method": "exact"}]
)
def test_one_upload_looks_uniform_and_so_does_a_sum_that_lacks_one(options):
    federation = MemoryStudy(PARTS, k=3, **options)
    federation.run()
    assert all(asked.masked for asked, _ in federation.log[1:])
    tested = 0
    for _, answers in federation.log[1:]:
        uploads = list(answers.values())
        for name in (name for name, array in uploads[0].items() if array.nbytes > 2000):
            assert all(looks_uniform(upload[name]) for upload in uploads)
            assert looks_uniform(sum_answers(uploads[1:])[name])
            tested += 1
    assert tested


def test_no_mask_serves_two_rounds():
    federation = MemoryStudy(PARTS, k=3, method="exact")
    federation.run()
    first, second = (answers["s000"]["product"][:500] for _, answers in federation.log[4:6])
    assert looks_uniform(first - second)


def test_different_questions_sum_to_noise():
    def tamper(site, question):
        if question.kind != "product" or site != "s000":
            return question
        arrays = question.parcel.arrays()
        return replace(question, parcel=Parcel.pack({**arrays, "block": -arrays["block"]}))

    federation = MemoryStudy(PARTS, k=3, method="exact")
    with pytest.raises(RefusedError):
        federation.run(tamper)
    assert looks_uniform(sum_answers(federation.log[-1][1].values())["product"])


def test_every_site_sees_one_fingerprint_and_no_other_study_has_it():
    prints = []
    for _ in range(2):
        federation = MemoryStudy(PARTS, k=3, method="exact")
        federation.run()
        prints.append({site.keyring.fingerprint for site in federation.sites.values()})
    assert len(prints[0]) == len(prints[1]) == 1
    assert prints[0] != prints[1]


EDGES = st.sampled_from([0, 1, 2**64 - 1, 2**448 - 1, 2**512 - 1]) | st.integers(0, 2**512 - 1)


@given(EDGES, EDGES)
def test_wide_integers_add_like_pythons(first, second):
    total, term = (
        np.frombuffer(bytearray(n.to_bytes(64, "little")), WIDE) for n in (first, second)
    )
    fixedpoint.add(total, term)
    assert int.from_bytes(total.tobytes(), "little") == (first + second) % 2**512


def test_totals_keep_tiny_and_huge_columns_at_an_offset():
    rng, scale = np.random.default_rng(1), np.logspace(-12, 15, 28)
    parts = [(rng.standard_normal((n, 28)) + 1e4) * scale for n in (20, 300)]
    total = sum_answers(
        fixedpoint.encode_moments(np.full(28, len(p)), p.mean(axis=0), len(p) * p.var(axis=0))
        for p in parts
    )
    mean, squares = fixedpoint.decode_moments(np.full(28, 320), total["sums"], total["squares"])
    np.testing.assert_allclose(mean, np.vstack(parts).mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(squares, 320 * np.vstack(parts).var(axis=0), rtol=1e-10)


@pytest.mark.parametrize("value", [3.0, -3.0, np.inf, np.nan])
def test_overflow_is_an_error_and_never_a_clip(value):
    with pytest.raises(StudyFailedError, match="fixed-point"):
        fixedpoint.encode(np.array([0.5, value]))
