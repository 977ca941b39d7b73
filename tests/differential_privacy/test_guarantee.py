"""What leaves a site is noisy enough, or does not depend on its rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from fedpca.matrices.dense import DenseMatrix
from fedpca.steps.private.clipped import ClippedRows
from fedpca_common.crypto import gaussian
from fedpca_common.crypto.masking import Masker
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.options import options_of
from fedpca_common.protocol.plan import Plan, StudyOptions
from fedpca_common.steps import private
from fedpca_common.steps.order import KINDS, rounds_of
from fedpca_common.steps.private import UNIT, Limits
from fedpca_common.transport.parcel import Parcel
from support.memory import MemoryStudy
from support.oracles import spiked

DIM, DELTA = 4, 1e-6
PARTS = spiked(np.random.default_rng(0), [300] * 3, DIM, (2.0,))
PRIVATE = {"k": 2, "epsilon": 1, "bounds": [(-10, 10)] * DIM}
NOISY = ["noisy-means", "noisy-spreads", "noisy-lengths", "noisy-scatter"]


def plan_of(sites="abc", **options):
    options = {**PRIVATE, "bounds": [(j, -10, 10) for j in range(DIM)], **options}
    return Plan.draft("x", sites, StudyOptions(**options))


def telling(**notices):
    """A coordinator that sends these values, whatever the sums were."""

    def tamper(_, question):
        arrays = question.parcel.arrays()
        for name, values in notices.items():
            if (label := f"{name.replace('_', '-')}/values") in arrays:
                arrays = {**arrays, label: np.array(values, np.float64)}
        return replace(question, parcel=Parcel.pack(arrays))

    return tamper


def given_to_the_sampler(monkeypatch, parts, **options):
    """The exact sums of the first site, and the scale of the noise that it asks for in each."""
    calls = []

    def record(values, scale):
        calls.append((values.copy(), np.full(len(values), scale)))
        return values.copy()

    monkeypatch.setattr(gaussian, "add_noise", record)
    study, own = MemoryStudy(parts, **PRIVATE | options), []
    site = study.sites["s000"]
    answer = site.answer

    def watched(question):
        calls.clear()
        found = answer(question)
        own.extend(calls)
        return found

    site.answer = watched
    study.run(telling(noisy_center=[0.0] * DIM, noisy_weight=[1.0] * DIM, norm=3))
    return map(np.concatenate, zip(*own, strict=True))


def audited_epsilon(without, with_, scales, trials=100_000):
    """A lower bound, at 99%, from the best test between the sums with two sites' noise on them."""
    rng, direction = np.random.default_rng(1), (with_ - without) / scales**2
    moved = direction != 0

    def statistic(sums):
        noise = sum(np.rint(rng.normal(0, scales[moved], (trials, moved.sum()))) for _ in "ab")
        return ((sums - without)[moved] + noise) @ direction[moved]

    absent, present = statistic(without), statistic(with_)
    cuts = np.sqrt(2 * (direction * scales) @ (direction * scales)) * np.array([2, 3, 3.5, 4])
    false, true = ((values[:, None] > cuts).sum(axis=0) for values in (absent, present))
    most_false = stats.beta.ppf(1 - 0.00125, false + 1, trials - false)
    return np.log((stats.beta.ppf(0.00125, true, trials - true + 1) - DELTA) / most_false).max()


@pytest.mark.parametrize("standardize", [False, True])
def test_an_audit_finds_less_than_epsilon_and_more_with_a_quarter_of_the_noise(
    monkeypatch, standardize
):
    neighbour = [np.vstack([PARTS[0], [1e9] * DIM]), *PARTS[1:]]
    without, scales = given_to_the_sampler(monkeypatch, PARTS, standardize=standardize)
    with_, _ = given_to_the_sampler(monkeypatch, neighbour, standardize=standardize)
    assert 0.3 < audited_epsilon(without, with_, scales) < 1
    assert audited_epsilon(without, with_, scales / 4) > 1


@pytest.mark.parametrize("row", [[1e9] * 4, [-10, 0, 0, 0], [np.nan] * 4, [np.nan, 9, -9, 1e-9]])
def test_no_row_costs_more_than_the_plan_allows(monkeypatch, row):
    neighbour = [np.vstack([row, PARTS[0]]), *PARTS[1:]]
    without, scales = given_to_the_sampler(monkeypatch, PARTS, standardize=True)
    with_, _ = given_to_the_sampler(monkeypatch, neighbour, standardize=True)
    # The exact δ of a Gaussian mechanism, by Balle and Wang, with two of the three sites' noise.
    mu = np.linalg.norm((with_ - without) / (scales * np.sqrt(2)))
    assert stats.norm.cdf(mu / 2 - 1 / mu) - np.e * stats.norm.cdf(-mu / 2 - 1 / mu) < DELTA
    assert mu <= 1 / gaussian.multiplier(1, DELTA)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 1e-15), (1, 1e-6), (8, 1e-3), (1000, 1e-9)])
def test_the_multiplier_is_safe_and_near_the_least_possible(epsilon, delta):
    def exact_delta(sigma):
        a, b = 1 / (2 * sigma), epsilon * sigma
        return stats.norm.cdf(a - b) - np.exp(epsilon + stats.norm.logcdf(-a - b))

    sigma = gaussian.multiplier(epsilon, delta)
    assert exact_delta(sigma) <= delta < exact_delta(sigma / 1.3)


def test_one_row_moves_each_sum_by_no_more_than_its_limit_whatever_the_notices():
    rng = np.random.default_rng(2)
    for _ in range(300):
        dim = int(rng.choice([1, 2, 7, 150]))
        low = rng.normal(size=dim) * 10.0 ** rng.integers(-20, 20)
        high = low + np.abs(low) * 10.0 ** rng.integers(-15, 6, dim)
        center = np.clip(low + (high - low) * rng.uniform(-0.2, 1.2, dim), low, high)
        weight, norm = 10.0 ** rng.uniform(-80, 80, dim), 10.0 ** rng.uniform(-80, 80)
        weight = weight if rng.random() < 0.5 else 1 / (high - low)
        row = np.where(rng.random(dim) < 0.1, np.nan, rng.choice([-1e30, 1e30, *center], dim))
        rows = ClippedRows(DenseMatrix(row[None]), np.arange(dim), Limits(low, high))
        sums = rows.means() | rows.spreads(center) | rows.lengths(center, weight)
        assert all(np.abs(values).max() <= UNIT for values in sums.values())
        assert sums["lengths"].sum() == UNIT
        squared = {
            name: sum(value * value for value in values.tolist())
            for name, values in rows.scatter(center, weight, norm).items()
        }
        assert squared["offsets"] <= UNIT**2
        assert squared["squares"] + 2 * squared["products"] <= UNIT**4


@pytest.mark.parametrize("sites", [2, 4])
def test_the_noise_without_one_sites_share_has_the_promised_variance(monkeypatch, sites):
    """With the real sampler. Each bound is over six standard errors wide."""
    monkeypatch.setattr(Masker, "mask", lambda *_: None)
    dim = 120
    study = MemoryStudy([np.zeros((500, dim))] * sites, k=1, epsilon=1, bounds=[(-1, 1)] * dim)
    study.run(telling(noisy_center=np.zeros(dim)))
    shares = [answer["products"].view(np.int64) for answer in study.log[-1][1].values()]
    # ε = 1 and δ = 1e-6 are ρ = 0.02436, of which the scatter matrix has 83%.
    promised = UNIT**4 / (2 * 0.02436 * 0.83) / 2
    for share in shares:
        left = sum(shares) - share
        assert np.mean(np.square(left, dtype=float)) == pytest.approx(promised, rel=0.11)
        assert stats.kstest(left / promised**0.5, "norm").pvalue > 1e-9
    assert abs(np.corrcoef(shares[0], shares[1])[0, 1]) < 0.08


def test_a_private_study_has_these_rounds_and_no_other(seeded):
    """A round may join this list only with its noise, its share and a line in the argument."""
    for kind in KINDS:
        rounds = rounds_of(plan_of(standardize=True), kind)
        assert [round_.name for round_ in rounds] == ["features", *NOISY]
    assert set(rounds[0].answer) == {
        *("kind", "features", "named", "subset", "levels", "min_nonzero", "min_sites", "key")
    }
    arrays = [name for round_ in rounds[1:] for name in round_.answer]
    assert sorted(arrays) == sorted(private.noise_scales(plan_of(standardize=True)))
    assert all(round_.masked and round_.most(plan_of()) == 1 for round_ in rounds[1:])
    study = MemoryStudy(PARTS, **PRIVATE, standardize=True)
    study.run()
    assert study.kinds == ["features", *NOISY]


def test_only_the_noisy_sums_depend_on_the_rows(seeded):
    """Each of these tables would stop another study, or lose rows or features in it."""
    usual = pd.DataFrame(PARTS[0], columns=list("wxyz"))
    odd = [
        usual[:1],
        usual.assign(w=np.nan),
        usual.assign(w=1.0 * (usual.index == 0), x=usual.x.mask(usual.index < 30, -999)),
        pd.concat([usual[:2]] * 50, ignore_index=True),
        usual[list("zyxw")] * 1000,
    ]
    seen = []
    for first in (usual, *odd):
        options = PRIVATE | {"bounds": dict.fromkeys("wxyz", (-10, 10))}
        study = MemoryStudy([first, usual, usual], **options)
        assert study.run()[0].rows["fitted"].all()
        readable, *masked = (answers["s000"] for _, answers in study.log)
        said = {name: array.tobytes() for name, array in readable.items() if name != "key"}
        shapes = [{name: array.shape for name, array in answer.items()} for answer in masked]
        seen.append((study.kinds, said, shapes))
    assert all(each == seen[0] for each in seen)


def test_every_store_gives_the_same_exact_sums(monkeypatch, tmp_path):
    import dask.array

    np.save(tmp_path / "rows.npy", PARTS[0])
    wanted, _ = given_to_the_sampler(monkeypatch, PARTS)
    stores = (sparse.csr_array(PARTS[0]), dask.array.from_array(PARTS[0], (70, DIM)))
    for store in (*stores, tmp_path / "rows.npy", np.asfortranarray(PARTS[0][::-1])):
        found, _ = given_to_the_sampler(monkeypatch, [store, *PARTS[1:]], memory="4K")
        assert np.array_equal(found, wanted)


@pytest.mark.parametrize(
    "notice",
    [
        {"noisy_center": [11.0] * DIM},
        {"noisy_center": [np.nan] * DIM},
        {"noisy_weight": [1e300] * DIM},
        {"norm": 0},
    ],
)
def test_a_site_refuses_a_notice_that_is_out_of_range(seeded, notice):
    with pytest.raises(ProtocolError):
        MemoryStudy(PARTS, **PRIVATE, standardize=True).run(telling(**notice))


def test_every_option_that_is_not_known_to_be_covered_is_refused():
    covered = {"k", "encrypt", "standardize", "features", "transform", "method", "missing"}
    others = [o for o in options_of(StudyOptions) if o.name not in {*covered, *PRIVATE, "delta"}]
    assert len(others) > 8
    for option in others:
        plan = plan_of()
        object.__setattr__(plan, option.name, object())
        with pytest.raises(InputError, match=f"does not cover {option.flags[0]}"):
            plan._check_privacy()
    for options in ({"method": "one-shot"}, {"center": "site"}, {"prune": True}):
        with pytest.raises(InputError, match="does not cover"):
            plan_of(**options)
