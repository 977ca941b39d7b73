"""--categorical against FAMD on the pooled rows, and what its levels disclose."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fedpca
from fedpca import InputError
from fedpca_common.linalg.subspace import sin_theta
from support.memory import MemoryStudy, study

BOTH = ["blood", "stage"]


def clinics():
    """The third has nobody with blood AB, and the second spells its cells in its own way."""
    rng, frames = np.random.default_rng(0), []
    for site, groups in enumerate([4, 4, 3]):
        kind = rng.integers(groups, size=150)
        frame = pd.DataFrame(rng.normal(size=(150, 3)) * [1, 10, 100], columns=list("xyz"))
        frame["x"] += kind
        frame["blood"] = np.array(["A", "B", "O", "AB"])[kind]
        frame["stage"] = 1 + (kind + (rng.random(150) < 0.3)) % 3
        frame.insert(0, "id", [f"p{site}-{n}" for n in range(150)])
        frames.append(frame)
    return frames


def famd(frames, numbers=("x", "y", "z"), k=3):
    """As in Pagès: numbers at unit variance, and each level over the root of its share."""
    pooled = pd.concat(frames)
    values = pooled[list(numbers)].to_numpy(float)
    levels = pd.get_dummies(pooled[BOTH].astype(str)).to_numpy(float)
    scaled = np.hstack([values / values.std(axis=0), levels / np.sqrt(levels.mean(axis=0))])
    u, s, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    return u[:, :k], s[:k] ** 2 / len(pooled)


def assert_is_famd(result, expected):
    scores = np.vstack(result.scores)
    assert sin_theta(scores / np.linalg.norm(scores, axis=0), expected[0]) < 1e-4
    np.testing.assert_allclose(result.summary["explained_variance"], expected[1], 1e-5)


def test_files_give_the_famd_of_the_pooled_rows_and_project_alike(tmp_path):
    frames, paths = clinics(), [tmp_path / f"{name}.csv" for name in "abc"]
    spelled = frames[1].assign(
        blood=frames[1]["blood"].str.lower() + " ", stage=frames[1].stage * 1.0
    )
    for frame, path in zip([frames[0], spelled.iloc[:, ::-1], frames[2]], paths, strict=True):
        frame.to_csv(path, index=False)
    result = fedpca.simulate(paths, k=3, categorical=BOTH, method="exact")
    assert_is_famd(result, famd(frames))
    assert result.model.features[3:7] == ["blood=A", "blood=AB", "blood=B", "blood=O"]
    result.save(tmp_path / "out")
    model = fedpca.load(tmp_path / "out")
    for data, scores in zip([frames[0], paths[1], paths[2]], result.scores, strict=True):
        np.testing.assert_allclose(model.transform(data), scores, atol=1e-4)
    np.testing.assert_allclose(model.transform(frames[0][:1]), result.scores[0][:1], atol=1e-4)


def test_a_table_may_hold_nothing_but_categories():
    frames = clinics()
    result = fedpca.simulate([f[BOTH] for f in frames], k=3, categorical=BOTH, method="exact")
    assert_is_famd(result, famd(frames, ()))


def test_sparse_and_streamed_rows_give_the_same():
    frames = clinics()
    cells = [
        anndata.AnnData(
            sparse.csr_array(f[list("xyz")]), f.set_index("id")[BOTH], {"var_names": list("xyz")}
        )
        for f in frames
    ]
    for data, memory in [(cells, None), (frames, "24K")]:
        result = fedpca.simulate(data, k=3, categorical=BOTH, method="exact", memory=memory)
        assert_is_famd(result, famd(frames))


@pytest.mark.parametrize(
    ("rows", "ids", "limit"),
    [
        ([0, 1, 2, 3], "abcd", 5),
        ([0, 1, 2, 3, 4, 5], "aaabbb", 5),
        ([0, 1, 2, 0, 1, 2], "abcdef", 5),
        (range(9), "abcdefghi", 10),
    ],
    ids=["few people", "their visits", "entered twice", "a stricter site"],
)
def test_a_rare_level_is_not_named_and_its_rows_look_like_gaps(rows, ids, limit):
    def run(level):
        frames = clinics()
        extra = frames[0].iloc[list(rows)].assign(blood=level, id=list(ids))
        frames[0] = pd.concat([frames[0][10:], extra], ignore_index=True)
        whole = MemoryStudy(frames, k=2, categorical=BOTH, standardize=True, min_nonzero=limit)
        return whole, whole.run()[0]

    (whole, result), (_, gaps) = run("Bombay"), run(None)
    uploads = (array for _, answers in whole.log for array in answers["s000"].values())
    assert not any(b"Bombay" in array.tobytes() for array in uploads)
    np.testing.assert_allclose(result.scores, gaps.scores, atol=1e-4)
    assert result.summary["site"]["left_out"]["rare_levels"] == len(ids)
    assert sum(f"{len(ids)} cells of 'blood' count as" in n for n in result.summary["notes"]) == 1


def test_the_consent_text_lists_the_levels_that_leave(cluster):
    frames, shown = clinics(), []
    frames[0].loc[:1, "blood"] = "Bombay"
    cluster.create(k=2, standardize=True)
    with pytest.raises(fedpca.RefusedError):
        cluster.sites["a"].join("study", frames[0], categorical="blood", consent=shown.append)
    assert "'blood': 'A', 'AB', 'B', 'O'" in shown[0]
    assert "Bombay" not in shown[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"standardize": False}, "--standardize"),
        ({"center": "site"}, "--center site"),
        ({"categorical": "bloood"}, "no column 'bloood'"),
    ],
)
def test_what_makes_no_sense_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        study(clinics(), **{"k": 2, "categorical": BOTH, "standardize": True} | options)


def test_a_column_may_be_named_like_a_pattern():
    frames = [frame.rename(columns={"blood": "^b.*$"}) for frame in clinics()]
    assert "^b.*$=AB" in study(frames, k=2, categorical="^b.*$", standardize=True).model.features


@pytest.mark.parametrize("code", ["3", "stage=3"])
def test_a_code_for_missing_is_no_level(code):
    frame = clinics()[0]
    table = fedpca.read(frame, categorical="stage", missing_code=code)
    assert table.features[3:] == ["stage=1", "stage=2"]
    assert table.matrix.moments.count[-1] == (frame["stage"] != 3).sum()


def test_sites_must_read_the_same_columns_as_categories():
    parts = [fedpca.read(f, categorical=BOTH[: 1 + bool(n)]) for n, f in enumerate(clinics())]
    with pytest.raises(InputError, match="reads 'stage' as categorical"):
        study(parts, k=2, standardize=True)
