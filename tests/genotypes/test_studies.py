"""Methods, filters and pruning, against NumPy on the pooled genotypes."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from filesets import (
    ALT,
    CHROM,
    ID,
    POS,
    REF,
    generate,
    means,
    standardize,
    top_axes,
    write_sites,
)

from fedpca.steps.consent import Consent
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.steps import pruning
from fedpca_common.transport.parcel import Parcel
from support.memory import MemoryStudy
from support.oracles import sin_theta

POOLED = generate().alphabetical()
ALL = slice(None)


def run(folder, parts, **options):
    return MemoryStudy(write_sites(folder, parts), **{"k": 3, **options}).run()


def assert_pooled(results, pooled=POOLED, without=()):
    features = results[0].model.features
    assert features == [name for name in pooled.bim[:, ID] if name not in without]
    rows = standardize(pooled.named(features).alphabetical().calls)
    assert sin_theta(results[0].components, top_axes(rows, 3)) < 1e-3
    for start, result in enumerate(results):
        np.testing.assert_allclose(result.scores, rows[start::3] @ result.components, atol=1e-9)


def disguised(part):
    order = np.random.default_rng(0).permutation(len(part.bim))
    return part.swapped(slice(0, None, 2)).flipped(slice(0, None, 3)).variants(order)


@pytest.mark.parametrize("options", [{"method": "exact"}, {"memory": "2K"}])
def test_pooled_methods(tmp_path, options):
    a, b, c = POOLED.thirds()
    assert_pooled(run(tmp_path, [a, disguised(b), c], **options))


def test_few_variants_take_the_direct_path(tmp_path):
    pooled = POOLED.variants(slice(0, 40))
    assert_pooled(run(tmp_path, pooled.thirds(), missing="mean"), pooled)


def test_center_site_keeps_the_pooled_scale(tmp_path):
    parts = [POOLED.people(slice(start, start + 50)) for start in (0, 50, 100)]
    results = run(tmp_path, [parts[0], disguised(parts[1]), parts[2]], center="site")
    rows = [standardize(part.calls, means(part.calls), POOLED.calls) for part in parts]
    assert sin_theta(results[0].components, top_axes(np.vstack(rows), 3)) < 5e-3
    np.testing.assert_allclose(results[1].scores, rows[1] @ results[1].components, atol=1e-9)


@pytest.mark.parametrize("encrypt", [False, True])
def test_one_shot_uses_each_sites_own_frequencies_and_limits(tmp_path, encrypt):
    parts = replace(POOLED, calls=POOLED.calls.copy()).thirds()
    parts[2].calls[4:, :3] = 0
    parts[2].calls[:4, :3] = 1
    given = [parts[0], disguised(parts[1]), parts[2]]
    results = run(tmp_path, given, method="one-shot", encrypt=encrypt, maf=0)
    bases = []
    for part in parts:
        counts = np.stack([(part.calls == g).sum(axis=0) for g in range(3)])
        usable = (counts.sum(axis=0) - counts.max(axis=0) >= 5) & (counts.sum(axis=0) >= 45)
        bases.append(top_axes(standardize(part.calls) * usable, 3))
    assert sin_theta(results[0].components, top_axes(np.hstack(bases).T, 3)) < 1e-3
    assert results[2].summary["site"]["dropped"] == {"rare": np.count_nonzero(~usable)}
    results[1].save(tmp_path / "out")
    assert (tmp_path / "out" / "own.acount").exists()


def test_every_drop_and_flip_is_reported(tmp_path):
    pooled = replace(POOLED, calls=POOLED.calls.copy()).edited(9, slice(ALT, None), ["A", "T"])
    pooled.calls[:, 0] = 2
    pooled.calls[:, 1:3] = 0
    pooled.calls[:4, 1] = 1
    pooled.calls[:6, 2] = 1
    pooled.calls[:16, 3] = -1
    a, b, c = pooled.thirds()
    b = b.edited(4, slice(ALT, None), ["AT", "A"]).edited(5, CHROM, "X").edited(6, ALT, "C,T")
    b = b.flipped([10]).swapped([11]).variants([*range(7), 7, 7, 8, 8, *range(9, 599)])
    b = b.edited(10, ALT, "TT").edited(10, ID, "other")
    (tmp_path / "exclude").write_text("rs12\n")
    results = run(tmp_path, [a, b, c], maf=0.03, exclude=[str(tmp_path / "exclude")])
    assert_pooled(results, pooled, [f"rs{j}" for j in (*range(10), 12, 599)])

    results[1].save(tmp_path / "out", report=False)
    with (tmp_path / "out" / "variants.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert {line["id"]: line["dropped"] for line in lines if line["dropped"]} == {
        "rs0": "rare",
        "rs1": "rare",
        "rs2": "low_frequency",
        "rs3": "missing_calls",
        "rs4": "alleles_differ",
        "rs5": "not_autosomal",
        "rs6": "multi_allelic",
        "rs7": "duplicate",
        "rs8": "multi_allelic",
        "other": "multi_allelic",
        "rs9": "strand_ambiguous",
        "rs12": "excluded",
    }
    turned = [(line["id"], line["swapped"]) for line in lines if line["flipped"] == "true"]
    assert turned == [("rs10", "false")]
    assert results[0].summary["site"]["dropped"]["not_shared"] == 5


def test_palindromic_variants_stay_unless_the_strands_are_in_doubt(tmp_path):
    pooled = POOLED.edited(slice(0, 60), slice(ALT, None), ["C", "G"])
    a, b, c = pooled.thirds()
    assert_pooled(run(tmp_path, [a, b.swapped(slice(0, None, 4)), c]), pooled)
    # Someone has undone the flips that could be seen, and left the rest.
    results = run(tmp_path, [a, b.flipped(slice(0, 30)), c])
    assert_pooled(results, pooled, pooled.bim[:60, ID])


def test_naming_builds_and_alleles_that_a_site_never_saw(tmp_path):
    pooled = replace(POOLED, calls=POOLED.calls.copy())
    pooled.calls[0::3, :2] = [0, 2]
    a, b, c = pooled.thirds()
    unseen = a.swapped([1]).edited([0, 1], ALT, "0").edited(slice(0, 50), ID, ".")
    results = run(tmp_path, [unseen, b, c.edited(ALL, CHROM, "chr" + c.bim[:, CHROM])])
    assert_pooled(results, pooled)
    assert results[0].summary["matched_by"] == "position"

    lifted = b.edited(ALL, POS, b.bim[:, POS] + "7")
    results = run(tmp_path, [a, lifted, c])
    assert_pooled(results, pooled)
    assert "matched by ID" in results[0].summary["notes"][0]

    results = run(tmp_path, [part.edited(ALL, ID, ".") for part in (a, b, c)])
    assert results[0].model.features[0] == f"1:1000:{a.bim[0, REF]}:{a.bim[0, ALT]}"


def test_few_matches_stop_the_study_with_the_cause(tmp_path):
    a, b, c = POOLED.thirds()
    lifted = b.edited(ALL, POS, b.bim[:, POS] + "7")
    renamed = b.edited(ALL, ID, "x" + b.bim[:, ID])
    for other, options, cause in [
        (lifted, {"match": "position"}, "builds seem to differ.*--match id"),
        (renamed, {"match": "id"}, "name variants differently"),
        (lifted.edited(ALL, ID, "."), {}, "s001 has 600.*builds and their naming"),
        (b.edited(ALL, CHROM, "9"), {}, "different chromosomes"),
        (b.edited(ALL, slice(ALT, None), ["1", "2"]), {}, "other alleles at s001"),
        (b.variants(slice(1, None)), {"features": "same"}, "--features common"),
        (b, {"maf": 0.5, "k": 50}, "are left. Dropped: .* low_frequency"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(tmp_path, [a, other, c], **options)


def test_other_species_keep_and_extract(tmp_path):
    dogs = POOLED.edited(slice(300, None), CHROM, "38")
    assert run(tmp_path, dogs.thirds())[0].summary["n_features"] == 600
    assert run(tmp_path, dogs.thirds(), autosomes=22)[0].summary["n_features"] == 300
    (tmp_path / "keep").write_text("#FID IID\n" + "".join(f"f{i} p{i}\n" for i in range(9, 150)))
    (tmp_path / "ids").write_text("\n".join(dogs.bim[200:, ID]))
    lists = {"keep": [tmp_path / "keep"], "extract": tmp_path / "ids"}
    results = run(tmp_path, dogs.thirds(), autosomes=38, **lists)
    assert_pooled(results, dogs.people(slice(9, None)).variants(slice(200, None)))
    assert results[0].labels["IID"][0] == "p9"


def test_options_of_the_other_kind_of_data_are_refused(tmp_path):
    tables = list(np.random.default_rng(0).random((3, 20, 4)))
    with pytest.raises(InputError, match=r"--prune.* genotypes"):
        MemoryStudy(tables, k=2, prune=True).run()
    with pytest.raises(InputError, match="--keep applies only to genotypes"):
        MemoryStudy(tables, k=2, keep=["people"])
    with pytest.raises(InputError, match="--transform applies to table"):
        run(tmp_path, POOLED.thirds(), transform="log1p")
    with pytest.raises(InputError, match="one-shot shares none"):
        run(tmp_path, POOLED.thirds(), prune=True, method="one-shot")


def with_linked_block():
    pooled, rng = replace(POOLED, calls=POOLED.calls.copy()), np.random.default_rng(1)
    haplotype = rng.binomial(2, 0.4, (150, 1))
    pooled.calls[:, 100:125] = np.where(
        rng.random((150, 25)) < 0.9, haplotype, pooled.calls[:, 100:125]
    )
    return pooled


def test_pruning_equals_pruning_the_pooled_file(tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "_BAND_ENTRIES", 31 * 110)
    pooled = with_linked_block()
    a, b, c = pooled.thirds()
    study = MemoryStudy(
        write_sites(tmp_path, [a, disguised(b), c]), k=3, prune=True, prune_window=31
    )
    results = study.run()
    assert study.kinds.count("linkage") == 6
    assert "pooled LD" in Consent.of(study.plan, study.datasets["s000"]).text("s000")

    linked = np.corrcoef(standardize(pooled.calls).T) ** 2 > 0.2
    frequency, dropped = np.minimum(means(pooled.calls), 2 - means(pooled.calls)).round(12), set()
    for i, j in zip(*np.nonzero(np.triu(linked, 1)), strict=True):
        if j - i <= 31 and i // 300 == j // 300 and not {i, j} & dropped:
            dropped.add(i if frequency[i] < frequency[j] else j)
    assert len(dropped) >= 24
    assert_pooled(results, pooled, [f"rs{j}" for j in dropped])
    assert results[0].summary["dropped"] == {"pruned": len(dropped)}
    assert not any("one region" in note for note in results[0].summary["notes"])


def test_components_on_one_region_or_a_few_people_are_pointed_out(tmp_path):
    assert run(tmp_path, POOLED.thirds())[0].summary["notes"] == []
    linked = run(tmp_path, with_linked_block().thirds(), k=4, max_columns=1000, max_leverage=1)
    notes = linked[0].summary["notes"]
    assert notes and all("in one region, chromosome 1 from 10," in note for note in notes)
    triplets = POOLED.people([*range(150), 0, 1, 2, 0, 4, 5, 0]).thirds()
    unguarded = {"keep_relatives": True, "max_leverage": 1, "max_columns": 1000}
    notes = [result.summary["notes"] for result in run(tmp_path, triplets, k=4, **unguarded)]
    assert "PC4 rests on a handful of people" in notes[0][0]
    assert notes[1] == []


@pytest.mark.parametrize("center", ["pooled", "site"])
def test_a_variant_that_singles_someone_out_is_never_totalled(tmp_path, center):
    pooled = replace(POOLED, calls=POOLED.calls.copy())
    pooled.calls[:, :4] = [0, 1, 2, 0]
    pooled.calls[1::3, 3] = 2
    pooled.calls[0, :4] = [1, 0, 1, 1]
    study = MemoryStudy(write_sites(tmp_path, pooled.thirds()), k=3, maf=0, center=center)
    rare = 4
    assert study.run()[0].summary["dropped"] == {"rare": rare}
    asked, answers = study.log[study.kinds.index("totals")]
    assert asked.masked
    assert answers["s000"]["alleles"].shape == (600 - rare,)


TOO_LITTLE_VARIANCE = {
    "scaling/alleles": np.ones(599, "u4"),
    "scaling/squares": np.full(599, 2**16, "u8"),
}


@pytest.mark.parametrize(
    ("prune", "kind", "changed_kind", "arrays", "cause"),
    [
        (False, "product", "linkage", {}, "plan does not allow"),
        (True, "product", "linkage", {}, "plan does not allow"),
        (True, "counts", None, {"enough": np.array(1)}, "below this site's"),
        (True, "totals", None, {"frequent/used": np.packbits(np.ones(600, bool))}, "brings back"),
        (True, "screen", None, {"scaling/squares": np.ones(599, "u8")}, "no spread"),
        (True, "screen", None, TOO_LITTLE_VARIANCE, "less variance"),
    ],
)
def test_a_site_refuses_what_is_off_the_plan(tmp_path, prune, kind, changed_kind, arrays, cause):
    pooled = replace(POOLED, calls=POOLED.calls.copy())
    pooled.calls[:, 0] = 0

    def tamper(_, question):
        if question.kind != kind:
            return question
        parcel = Parcel.pack(question.parcel.arrays() | arrays)
        return replace(question, kind=changed_kind or kind, parcel=parcel)

    study = MemoryStudy(
        write_sites(tmp_path, pooled.thirds()), k=3, method="exact", prune=prune, maf=0.02
    )
    with pytest.raises(ProtocolError, match=cause):
        study.run(tamper)


@pytest.mark.parametrize(("least", "sketched"), [(3, True), (1000, False)])
def test_a_large_sketch_is_sent_only_if_every_site_offers_a_basis(tmp_path, least, sketched):
    beds = write_sites(tmp_path, generate(150, 20_000, groups=4, fst=0.1, seed=0).thirds())
    study = MemoryStudy(beds, k=3, max_columns=10**4, max_leverage=1, min_rows_per_component=least)
    assert study.run()[0].summary["k"] == 3
    assert "ready" in study.kinds
    assert ("glance" in study.kinds) == sketched
