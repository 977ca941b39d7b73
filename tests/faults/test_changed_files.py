"""A file that is rewritten while it is in use gives no answer and no scores."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fedpca
from fedpca import InputError
from fedpca.site.progress import Progress
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [60, 60, 60], 6)


def rewrite(path, rows):
    with path.open("r+b") as file:
        np.save(file, rows)


@pytest.mark.parametrize("moment", ["consent", "Round 3", "Computing the scores"])
def test_a_join_stops_and_goes_on_once_the_file_is_back(cluster, tmp_path, moment):
    path = tmp_path / "a.npy"
    np.save(path, PARTS[0])

    class Meddler(Progress):
        def working(self, activity):
            if activity == moment:
                rewrite(path, PARTS[0][::-1])
            return True

        def answering(self, number, *_):
            self.working(f"Round {number}")

    cluster.create(k=2, method="exact")
    a, *others = cluster.sites.values()
    with ThreadPoolExecutor() as pool:
        for site, rows in zip(others, PARTS[1:], strict=True):
            pool.submit(site.join, "study", rows, consent=True)
        with pytest.raises(InputError, match=r"a\.npy.* changed"):
            a.join(
                "study", path, consent=lambda _: Meddler().working("consent"), progress=Meddler()
            )
        if moment != "Computing the scores":
            assert len(a.audit()) == {"consent": 0, "Round 3": 2}[moment]
        rewrite(path, PARTS[0])
        result = a.join("study", path, consent=True)
    expected = (PARTS[0] - result.model.center) @ result.components
    np.testing.assert_allclose(result.scores, expected, atol=1e-9)


@pytest.mark.parametrize("form", ["mapped", "streamed", "parts", "memmap"])
def test_open_data_is_refused_after_a_change(tmp_path, form):
    path = tmp_path / "a.npy"
    np.save(path, PARTS[0])
    shutil.copy(path, tmp_path / "b.npy")
    source = {"parts": tmp_path, "memmap": np.load(path, "r")}.get(form, path)
    table = fedpca.read(source, memory="1K" if form == "streamed" else None)
    pca = fedpca.PCA(2).fit(table)
    rewrite(path, PARTS[1])
    for use in (pca.fit, pca.transform, pca.model_.transform):
        with pytest.raises(InputError, match="changed"):
            use(table)


def test_text_is_parsed_once_so_it_may_change_afterwards(tmp_path):
    np.savetxt(tmp_path / "a.csv", PARTS[0], delimiter=",")
    table = fedpca.read(tmp_path / "a.csv")
    (tmp_path / "a.csv").unlink()
    np.testing.assert_allclose(fedpca.PCA(2).fit(table).mean_, PARTS[0].mean(axis=0))


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be shortened there")
def test_a_file_that_is_cut_short_during_a_product_is_named(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((5000, 6)))
    code = (
        "import os, numpy, fedpca; rows = fedpca.read('a.npy'); os.truncate('a.npy', 200);"
        "rows.matrix.times(numpy.eye(6), numpy.zeros(6))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "a.npy' changed while it was in use" in done.stderr
