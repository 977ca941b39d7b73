"""A batch effect does not pass as ancestry, and ancestry does not pass as a batch effect."""

from dataclasses import replace

import numpy as np
import pytest

from fedpca import InputError
from fedpca_common.arrays import unpack_json
from genotypes.filesets import ID, POS, generate, standardize, write_sites, write_vcf
from support.memory import MemoryStudy
from support.oracles import sin_theta

DATA = generate(n=240, d=3000, groups=3, fst=0.02, missing=0)
BAD = np.arange(7, 3000, 50)


def spoiled(change, data=DATA, rows=slice(2, None, 3)):
    calls = data.calls.copy()
    calls[rows, BAD] = change(calls[rows, BAD])
    return replace(data, calls=calls)


def misread(calls):
    return calls + np.random.default_rng(0).binomial(2 - calls, 0.8)


def results_of(folder, parts, **options):
    return MemoryStudy(write_sites(folder, parts), k=2, method="exact", **options).run()


def dropped(result):
    account = result.genetics.account
    return set(account.filter(reason="site_artefact")["id"])


def test_a_batch_effect_is_dropped_and_listed_at_every_site(tmp_path):
    data = spoiled(misread)
    first, _, last = results_of(tmp_path, data.thirds())
    gone, bad = dropped(first), set(data.bim[BAD, ID])
    assert gone == dropped(last)
    assert len(gone & bad) >= 0.8 * len(bad)
    assert len(gone - bad) <= 10
    assert last.summary["findings"][0]["kind"] == "batch-effect"
    truth = np.linalg.svd(standardize(DATA.calls), full_matrices=False)[0][::3, :2]
    assert sin_theta(np.linalg.qr(first.scores)[0], np.linalg.qr(truth)[0]) < 0.1


def test_a_batch_that_is_kept_is_said_to_separate_the_site(tmp_path):
    last = results_of(tmp_path, spoiled(misread).thirds(), accept="batch-effect")[2]
    (finding,) = last.summary["findings"]
    assert finding["kind"] == "separates-sites"
    assert set(finding["features"][:20]) <= set(DATA.bim[BAD, ID])


def test_calls_that_are_all_heterozygous_are_dropped(tmp_path):
    last = results_of(tmp_path, spoiled(np.ones_like).thirds(), accept="batch-effect")[2]
    assert dropped(last) == set(DATA.bim[BAD, ID])
    assert last.summary["findings"][0]["kind"] == "hardy-weinberg"


def test_one_population_at_each_site_loses_nothing(tmp_path):
    data = generate(n=240, d=3000, groups=3, fst=0.15)
    parts = [data.people(slice(start, start + 80)) for start in (0, 80, 160)]
    for result in results_of(tmp_path, parts):
        assert not dropped(result)
        assert not result.summary["findings"]


def test_a_merge_with_no_reference_calls_stops_its_site(tmp_path):
    a, b, c = generate().thirds()
    write_vcf(tmp_path / "c.vcf", replace(c, calls=np.where(c.calls == 0, -1, c.calls)))
    with pytest.raises(InputError, match=r"c\.vcf has no homozygous REF call"):
        MemoryStudy([*write_sites(tmp_path, [a, b]), tmp_path / "c.vcf"], k=2)


@pytest.mark.parametrize("wrong", ["table", "variants"])
def test_only_the_site_with_the_wrong_file_is_asked_to_mend_it(tmp_path, wrong):
    a, b, c = generate().thirds()
    c = c.edited(slice(None), POS, [str(5 + j) for j in range(600)])
    c = c.edited(slice(None), ID, [f"other{j}" for j in range(600)])
    paths = write_sites(tmp_path, [a, b, c])
    table = np.random.default_rng(0).normal(size=(50, 4))
    federation = MemoryStudy([*paths[:2], table if wrong == "table" else paths[2]], k=2)
    asked = []
    with pytest.raises(InputError):
        federation.run(lambda site, question: asked.append(question) or question)
    assert unpack_json(asked[-1].parcel.arrays()["misfit"])["sites"] == ["s002"]
    assert not any("disclosed" in own.memory for own in federation.studies.values())
