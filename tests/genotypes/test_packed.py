"""The 2-bit matrix against the same products in floats."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filesets import generate

from fedpca.matrices.calls import Calls
from fedpca.matrices.packed import PackedGenotypes


def check_products(n, d, width, dtype, memory, subset):
    rng = np.random.default_rng(n)
    cells = rng.choice(np.array([0, 1, 2, -9], np.int8), (d + 3, n), p=[0.5, 0.25, 0.15, 0.1])
    calls = Calls.collect([cells[:2], cells[2:]], n, memory)
    rows, people = np.sort(rng.permutation(d + 3)[:d]), np.arange(n)
    if subset:
        people = people[::2].copy()
        calls = replace(calls, n_people=len(people), people=people)
    matrix, genotypes = PackedGenotypes(calls, rows, memory), cells[rows][:, people].T
    assert matrix.streamed == (memory < 1000)

    assert (matrix.counts == np.stack([(genotypes == g).sum(0) for g in range(3)], 1)).all()
    center = rng.uniform(0, 2, d)
    centred = np.where(genotypes < 0, 0, genotypes - center)
    tolerance = 2e-3 if dtype == np.float32 else 1e-11
    for product, oracle in ((matrix.times, centred), (matrix.transposed_times, centred.T)):
        block = rng.standard_normal((oracle.shape[1], width)).astype(dtype)
        np.testing.assert_allclose(product(block, center), oracle @ block, atol=tolerance)
    about_mean = np.where(genotypes < 0, 0, genotypes - matrix.moments.mean)
    np.testing.assert_allclose(matrix.moments.squares, (about_mean**2).sum(0), atol=1e-9)
    return matrix, centred, center


@pytest.mark.parametrize("memory", [2**30, 100])
@pytest.mark.parametrize(
    ("n", "d", "width", "dtype", "subset"),
    [
        (1, 1, 1, np.float64, False),
        (64, 32, 16, np.float32, False),
        (131, 1001, 35, np.float64, True),
        (4099, 53, 16, np.float32, False),
        (5, 140_001, 3, np.float64, False),
    ],
)
def test_products_and_counts(n, d, width, dtype, memory, subset):
    check_products(n, d, width, dtype, 900 if d > 10_000 and memory < 1000 else memory, subset)


@pytest.mark.parametrize("memory", [2**30, 100])
def test_the_band_stops_at_the_end_of_a_chromosome(memory):
    matrix, centred, center = check_products(131, 90, 2, np.float64, memory, False)
    scale, chromosome = np.linspace(-1, 2, 90), np.arange(90) // 40
    full = (centred * scale).T @ (centred * scale) * (chromosome[:, None] == chromosome)
    full = np.pad(full, ((0, 0), (0, 7)))
    expected = [full[i, i + 1 : i + 8] for i in range(5, 90)]
    band = matrix.band(slice(5, 90), 7, center, scale, chromosome)
    np.testing.assert_allclose(band, expected, atol=1e-10)


def test_kernels_are_right_on_a_processor_without_wide_vectors(tmp_path):
    script = "import test_packed as t; t.check_products(70, 37, 16, t.np.float32, 2**30, False)"
    paths = [str(Path(__file__).parent), *sys.path]
    plain = {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)


def test_the_digest_follows_the_calls_and_not_the_memory():
    def digest(cells, memory):
        calls = Calls.collect([np.ascontiguousarray(cells.T)], len(cells), memory)
        return PackedGenotypes(calls, np.arange(cells.shape[1]), memory).digest()

    cells = generate(30, 101).calls
    changed = cells.copy()
    changed[-1, -1] = 1 if cells[-1, -1] != 1 else 0
    assert digest(cells, 2**30) == digest(cells, 100) != digest(changed, 2**30)
