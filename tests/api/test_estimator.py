import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fedpca
from support.oracles import spiked

(ROWS,) = spiked(np.random.default_rng(0), [120], 8)


@pytest.mark.parametrize(("n", "d"), [(200, 12), (40, 600), (400, 300)])
def test_it_matches_scikit_learn(n, d):
    rows, new = (part + 7 for part in spiked(np.random.default_rng(1), [n, 9], d))
    ours, theirs = fedpca.PCA(3, tol=1e-9), decomposition.PCA(3, svd_solver="full")
    np.testing.assert_allclose(ours.fit_transform(rows), theirs.fit_transform(rows), atol=1e-6)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    scores = theirs.transform(new)
    np.testing.assert_allclose(ours.transform(new), scores, atol=1e-6)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-6
    )


def test_all_components_restore_standardized_rows_of_low_rank():
    rows = np.hstack([ROWS, 2 * ROWS[:, :1], np.full((120, 1), 4.0)])
    pca = fedpca.PCA(standardize=True)
    np.testing.assert_allclose(pca.inverse_transform(pca.fit_transform(rows)), rows, atol=1e-9)
    np.testing.assert_allclose(pca.components_ @ pca.components_.T, np.eye(10), atol=1e-12)
    assert pca.explained_variance_.sum() == pytest.approx(9)


def test_it_works_in_a_pipeline_and_a_grid_search():
    frame = pd.DataFrame(ROWS, range(5, 125), list("abcdefgh"))
    pipeline = make_pipeline(StandardScaler(), fedpca.PCA(), LogisticRegression())
    search = GridSearchCV(
        pipeline.set_output(transform="pandas"), {"pca__n_components": [1, 3]}, cv=2
    ).fit(frame, ROWS[:, 0] > 0)
    assert search.best_score_ > 0.85
    scores = pickle.loads(pickle.dumps(search.best_estimator_))[:-1].transform(frame)
    assert (scores.columns[0], scores.index[0]) == ("PC1", 5)


def test_an_array_is_not_copied():
    (rows,) = spiked(np.random.default_rng(0), [100_000], 50)
    tracemalloc.start()
    fedpca.PCA(2).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_misuse_is_explained():
    for k in (0, 9, 0.5):
        with pytest.raises(ValueError, match="from 1 to 8"):
            fedpca.PCA(k).fit(ROWS)
    with pytest.raises(ValueError, match="not fitted"):
        fedpca.PCA(2).transform(ROWS)
    with pytest.raises(ValueError, match="has 3 features, not 8"):
        fedpca.PCA(2).fit(ROWS).transform(ROWS[:, :3])


def test_a_small_fit_loads_no_heavy_library():
    script = (
        "import sys, numpy, fedpca; fedpca.PCA(2).fit_transform(numpy.eye(5)); "
        "print({'sklearn', 'pandas', 'scipy', 'polars', 'numba', 'grpc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.filterwarnings("ignore:The columns of the array")
def test_numbered_columns_that_moved_are_found():
    frame = pd.DataFrame(ROWS)
    for fitted, new in [(frame, frame.iloc[:, ::-1]), (frame.iloc[:, ::-1], frame)]:
        pca = fedpca.PCA(2).fit(fitted)
        np.testing.assert_allclose(pca.transform(new), pca.transform(fitted.to_numpy()), atol=1e-9)


def test_booleans_with_a_missing_cell_are_a_feature():
    frame = pd.DataFrame({"age": ROWS[:, 0], "smokes": [True, None, False] * 40})
    pca = fedpca.PCA(1, missing="mean").fit(frame)
    assert pca.mean_[1] == pytest.approx(0.5)
    with pytest.raises(ValueError, match="'smokes' is a label"):
        pca.transform(frame.assign(smokes="sometimes"))


def test_a_missing_model_is_an_input_error(tmp_path):
    with pytest.raises(fedpca.InputError, match="missing"):
        fedpca.load(tmp_path)


# Each wants scikit-learn's own wording or class of error, as the API's page says.
OTHER_ERRORS = {
    *("check_n_features_in_after_fitting", "check_complex_data", "check_dtype_object"),
    *("check_estimators_empty_data_messages", "check_fit2d_1sample", "check_fit2d_predict1d"),
}


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(fedpca.PCA(), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert failed.keys() <= OTHER_ERRORS
    for error in failed.values():
        while error and not isinstance(error, fedpca.InputError):
            error = error.__cause__ or error.__context__
        assert error, "the bad input was not refused"
