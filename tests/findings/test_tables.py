"""Each artefact is named with its evidence, each stop can be answered, and honest sites pass."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

import fedpca
from fedpca import InputError
from support.cluster import run
from support.memory import MemoryStudy, study
from support.oracles import shared, sin_theta, svd_pca
from support.tables import cells

LABS = {"glucose": 110, "ldl": 120, "pulse": 75, "weight": 85, "alp": 90, "iron": 95}


def clinics(n=200):
    rng = np.random.default_rng(0)
    centres = list(LABS.values()) + 8 * rng.normal(size=(3, len(LABS)))
    values = centres[rng.integers(3, size=(3, n))] + 8 * rng.normal(size=(3, n, len(LABS)))
    return [pd.DataFrame(site.round(1), columns=list(LABS)) for site in values]


def counts():
    rng = np.random.default_rng(0)
    return list(rng.poisson(rng.lognormal(0, 1, 150) * rng.lognormal(0, 0.2, (3, 60, 1))))


def kinds(parts, **options):
    results = MemoryStudy(parts, k=2, **options).run()
    return {(f["kind"], *f["features"]) for r in results for f in r.summary["findings"]}


def test_clean_data_has_no_finding():
    assert kinds(clinics()) == kinds(clinics(5000)) == kinds(counts(), transform="log1p") == set()


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(("code", "step"), [(-999, 10), (9999, 50), (0, 4), (-1, 2), (999.9, 20)])
def test_a_code_stops_its_site_before_anything_is_sent(code, step, n):
    a, b, c = clinics(n)
    b.loc[::step, "ldl"] = code
    with pytest.raises(InputError, match=f"is {code} in {n // step:,} of .* ldl={code}"):
        MemoryStudy([a, b.astype(np.float32), c], k=2)


@pytest.mark.parametrize("code", ["-999", "LDL=-999.0", -999])
def test_a_code_that_is_named_is_as_an_empty_cell(code):
    a, b, c = clinics()
    empty = b.assign(ldl=b.ldl.mask(b.index % 10 == 0))
    found = study([a, empty.fillna(-999), c], k=2, method="exact", missing_code=code)
    wanted = study([a, empty, c], k=2, method="exact")
    assert sin_theta(found.components, wanted.components) < 1e-9
    assert found.summary["imputed_cells"] == 20


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_codes_apply_to_one_column_or_to_all(store):
    rows = store(np.array([[0, 9, 1], [9, 0, 2], [3, 4, 9]]))
    table = fedpca.read(rows, missing_code=["9", "1=0"])
    assert table.matrix.moments.count.tolist() == [2, 1, 2]
    assert cells(table).tolist() == [[0, 0, 1], [0, 0, 2], [3, 4, 0]]
    for code, cause in [("ldl=9", "no column 'ldl'"), ("n/a", "Give a number")]:
        with pytest.raises(InputError, match=cause):
            fedpca.read(rows, missing_code=code)


@pytest.mark.parametrize(("n", "options"), [(200, {}), (5000, {}), (5000, {"memory": "64K"})])
def test_a_typo_is_named_with_its_row(tmp_path, n, options):
    a, b, c = clinics(n)
    a.loc[n - 3, "weight"] = 91100
    np.save(tmp_path / "a.npy", a)
    with pytest.raises(InputError, match=f"'3' is 91100 in data row {n - 2} of a.npy"):
        MemoryStudy([tmp_path / "a.npy", b, c], k=2, **options)


def test_a_smaller_typo_stands_first_in_the_result():
    a, b, c = clinics()
    a.loc[17, "weight"] = 9.1
    assert kinds([a, b, c]) == {("far-cell", "weight")}


@pytest.mark.parametrize("first", [0, 700_000, 300_000_000])
def test_an_id_is_no_feature_unless_the_user_says_so(first):
    numbers = first + np.random.default_rng(1).choice(10**5 if first else 600, (3, 200), False)
    numbers = numbers if first else np.sort(numbers, axis=None).reshape(3, -1)
    parts = [part.assign(csn=own) for part, own in zip(clinics(), numbers, strict=True)]
    with pytest.raises(InputError, match="--id csn"):
        MemoryStudy(parts, k=2)
    assert kinds(parts, id="csn") == set()
    assert "csn" in study(parts, k=2, numeric="csn").model.features


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x / 18, "factor of about 1[78]"),
        (lambda x: x * 1000, "other units"),
        (np.log, "a logarithm"),
        (lambda x: 0 * x, "is 0 in all 200"),
    ],
)
def test_other_units_stop_that_site_alone_before_any_product(change, cause):
    a, b, c = clinics()
    parts = [a, b, c.assign(glucose=change(c.glucose))]
    federation = MemoryStudy(parts, k=2)
    with pytest.raises(InputError, match=f"(?=.*'glucose' .* of s002).*{cause}"):
        federation.run()
    assert federation.kinds[-1] == "totals"
    found = study(parts, k=2, method="exact", accept="Glucose")
    assert sin_theta(found.components, svd_pca(np.vstack(parts), 2)[0]) < 1e-6


@pytest.mark.parametrize("transform", ["none", "log1p", "normalize-log1p"])
@pytest.mark.parametrize("log", [lambda x: np.log1p(1e4 * x / x.sum(1)[:, None]), np.log1p])
def test_logged_values_beside_counts(transform, log):
    a, b, c = counts()
    with pytest.raises(InputError, match=r"of s002 are (small fractions|log-normalised)"):
        study([a, b, log(c).round(4)], k=2, transform=transform)


def test_a_feature_that_is_all_of_pc1_advises_standardizing():
    rng = np.random.default_rng(1)
    parts = [part.assign(leukocytes=rng.normal(7000, 1500, 200).round()) for part in clinics()]
    (finding,) = study(parts, k=2).summary["findings"]
    assert finding["features"] == ["leukocytes"]
    assert "--standardize" in finding["message"]
    assert kinds(parts, standardize=True) == set()


def test_a_component_that_separates_sites_advises_centring_on_each():
    a, b, c = clinics()
    parts = [a, b, c.assign(alp=c.alp + 45)]
    assert ("separates-sites", "alp") in kinds(parts)
    assert kinds(parts, center="site") == set()


def test_sites_that_truly_differ_are_not_stopped():
    digits = load_digits()
    assert (
        study([digits.data[digits.target == label] for label in range(10)], k=2).summary["k"] == 2
    )
    for seed in range(8):
        rng = np.random.default_rng(seed)
        skewed = [
            rng.lognormal(rng.uniform(2, 3, 12), 1.5, (n, 12)).round(1) for n in (60, 300, 900)
        ]
        assert study(skewed, k=2, standardize=True).summary["k"] == 2


def test_the_four_hospitals_from_the_command_line(tmp_path):
    header = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num\n"
    for path in shared("tables/heart_disease").glob("*.data"):
        (tmp_path / f"{path.suffixes[0][1:]}.csv").write_text(header + path.read_text())
    paths = sorted(tmp_path.iterdir())
    assert "STOPS    'chol' is 0 in 49 of" in run("fedpca", "check", tmp_path / "va.csv")
    with pytest.raises(InputError, match=r"(?s)0 in 49 .* all 123 .* switzerland.*--standardize"):
        fedpca.simulate(paths)
    mended = ["--missing-code", "chol=0", "--missing", "mean", "--out", tmp_path / "out"]
    assert "Finding: 'chol' is " in run("fedpca", "simulate", *paths, *mended)
