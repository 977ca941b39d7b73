"""Each attack runs twice: on a default study, where it must fail, and with its guard lowered."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from filesets import ALT, REF, generate, plink2, public, words, write_sites

from fedpca import RefusedError
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.steps.guards.kinship import SECOND_DEGREE, close_pairs
from fedpca_common.crypto.rotation import Rotation
from fedpca_common.crypto.secret import SharedSecret
from support.memory import MemoryStudy
from support.rebuilding import genomes_rebuilt, sums

POOLED = generate(150, 6000, fst=0.05, missing=0)
FEW = generate(75, 2000, fst=0.05, missing=0).thirds()
NO_BUDGET = {"max_columns": 10**6, "max_leverage": 1}


def attack(folder, cohorts, with_site=True, **options):
    study = MemoryStudy(write_sites(folder, cohorts), **options)
    with suppress(RefusedError):
        study.run()
    return genomes_rebuilt(study, cohorts, with_site=with_site)


@pytest.mark.parametrize("k", [10, 60])
def test_the_budget_keeps_the_questions_from_spanning_the_people(tmp_path, k):
    assert attack(tmp_path, FEW, k=k).max() < 0.95
    assert attack(tmp_path, FEW, k=k, tol=1e-6, **NO_BUDGET).min() > 0.95


def test_the_rotation_leaves_the_coordinator_alone_with_nothing(tmp_path, monkeypatch):
    def padded(rotation, block, back):
        return np.pad(block, ((0, -len(block) % 64), (0, 0)))

    options = {"with_site": False, "k": 60, **NO_BUDGET}
    assert attack(tmp_path, FEW, **options).max() < 0.7
    monkeypatch.setattr(Rotation, "_turn", padded)
    assert attack(tmp_path, FEW, **options).min() > 0.95


@pytest.mark.parametrize(
    ("site", "lowered"),
    [(1, {"keep_relatives": True, "max_leverage": 1}), (2, {"max_leverage": 1})],
    ids=["at one site", "across sites"],
)
def test_a_duplicate_does_not_come_out(tmp_path, site, lowered):
    parts = [list(range(start, 150, 3)) for start in range(3)]
    parts[site].append(parts[1][0])
    cohorts = [POOLED.people(part) for part in parts]
    cohorts[site].fam[-1, 1] = "again"
    assert attack(tmp_path, cohorts, k=6).max() < 0.95
    assert attack(tmp_path, cohorts, k=6, **lowered)[0] > 0.95


def with_families(pooled, rng):
    """A duplicate, a child, and a grandchild, of the people 0 to 4."""

    def child(first, second):
        return rng.binomial(1, first / 2) + rng.binomial(1, second / 2)

    calls = pooled.calls.copy()
    calls[10], calls[11] = calls[0], child(calls[1], calls[2])
    calls[12] = child(child(calls[3], calls[4]), calls[5])
    return replace(pooled, calls=np.where(rng.random(calls.shape) < 0.02, -1, calls))


def test_relatives_are_those_that_king_finds(tmp_path):
    bed = with_families(POOLED, np.random.default_rng(0)).write(tmp_path / "all")
    plink2("--bfile", tmp_path / "all", "--make-king-table", "--out", tmp_path / "king")
    table = words(tmp_path / "king.kin0")[1:]
    expected = {
        (int(row[3][1:]), int(row[1][1:])): float(row[-1])
        for row in table
        if float(row[-1]) > SECOND_DEGREE
    }
    cohort = open_dataset(bed, ReadOptions())
    pairs, kinship = close_pairs(cohort, cohort.offered())
    found = {
        tuple(sorted(pair)): value for pair, value in zip(pairs.tolist(), kinship, strict=True)
    }
    assert len(expected) == 6
    assert found == pytest.approx(expected, abs=1e-5)


def test_relatives_are_set_aside_and_still_get_scores(tmp_path):
    pooled = with_families(POOLED, np.random.default_rng(0))
    parts = [
        pooled.people(part)
        for part in (np.r_[:20, 40:150:3], np.r_[20:30, 41:150:3], np.r_[30:40, 42:150:3])
    ]
    result = MemoryStudy(write_sites(tmp_path, parts), k=3).run()[0]
    result.save(tmp_path / "out", report=False)
    rows = [line.split(",") for line in (tmp_path / "out/rows.csv").read_text().splitlines()]
    reason = rows[0].index("reason")
    aside = {row[1]: row[reason] for row in rows[1:] if row[reason - 1] == "false"}
    assert aside == {"p10": "duplicate", "p11": "relative", "p12": "relative"}
    assert result.summary["n_rows"] == 147
    spread = result.scores.std(axis=0)
    assert (np.abs(result.scores[10] - result.scores[0]) < 0.25 * spread).all()


def test_a_site_of_families_stops_and_names_the_flag(tmp_path):
    twins = POOLED.people([*range(30), *range(30)])
    twins.fam[30:, 1] += "b"
    beds = write_sites(tmp_path, [twins, *POOLED.people(slice(30, None)).thirds()[:2]])
    with pytest.raises(RefusedError, match="--keep-relatives"):
        MemoryStudy(beds, k=2)


def test_the_order_of_a_files_alleles_shows_in_no_list_and_no_model(tmp_path):
    def seen(parts):
        study = MemoryStudy(write_sites(tmp_path, parts), k=2)
        result = study.run()[1]
        return study.log[0][1]["s000"]["variants"].tobytes(), result.components

    parts = generate().thirds()
    minor_first = parts[0].swapped(parts[0].calls.mean(axis=0) > 1)
    assert (minor_first.bim[:, [ALT, REF]] != parts[0].bim[:, [ALT, REF]]).any()
    (listed, components), (relisted, again) = seen(parts), seen([minor_first, *parts[1:]])
    assert listed == relisted
    np.testing.assert_allclose(components, again, atol=1e-4)


def test_nobody_learns_whether_a_dropped_variant_was_rare_or_absent(tmp_path, monkeypatch):
    pooled = generate(missing=0)
    pooled.calls[:, :400] = 0
    pooled.calls[:3, :200] = 1

    def advantage():
        """How much better than chance the total tells the two kinds apart."""
        study = MemoryStudy(write_sites(tmp_path, pooled.thirds()), k=2)
        assert study.run()[1].summary["dropped"] == {"rare": 400}
        ((_, total),) = sums(study, "counts")
        rare, absent = total["common"].view(np.int64)[:400].reshape(2, 200)
        return abs(np.mean(rare[:, None] > absent) - 0.5)

    assert advantage() < 0.1
    monkeypatch.setattr(
        SharedSecret, "blind", lambda _, __, margin, *___, **____: margin.astype("i8").view("u8")
    )
    assert advantage() == 0.5


def test_hgdp_at_three_sites_stays_useful_and_gives_nobody_away(tmp_path):
    pooled, groups = public("hgdp_europe")
    cohorts = [pooled.people(np.isin(groups, np.unique(groups)[site::3])) for site in range(3)]
    study = MemoryStudy(write_sites(tmp_path, cohorts))
    assert study.run()[0].summary["k"] >= 4
    assert genomes_rebuilt(study, cohorts).max() < 0.95
