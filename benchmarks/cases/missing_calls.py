"""Genotypes with many missing calls, files in to files out, beside EMU on the pooled file.

Six populations have drifted from one ancestor, and each of three sites holds a third of each. The
accuracy is the error of the people who lack calls: the root mean square of what is left when the
full data's scores are predicted from a tool's, by the best linear map over all people, as a share
of the full scores. EMU needs Python 3.12: put its `emu` command (emu-popgen) on the PATH.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.linalg import eigh

from benchmarks.harness import Row, cached, command

K = 5
SITES = ("a", "b", "c")
#: People, variants, and the share of calls that each site lacks.
INPUTS = {
    "small": [(600, 5_000, (0, 0, 0.45))],
    "usual": [(1_500, 40_000, lacking) for lacking in ((0, 0, 0.45), (0, 0, 0.9), (0.1, 0.3, 0.5))],
    "tenfold": [(6_000, 100_000, (0, 0, 0.45))],
}


def _input(n: int, d: int, lacking: tuple[float, ...]) -> Path:
    def make(folder: Path) -> None:
        rng, third = np.random.default_rng(0), n // 3
        spans = {site: slice(i * third, (i + 1) * third) for i, site in enumerate(SITES)}
        spans["pooled"] = slice(0, n)
        bim = "".join(f"{1 + 22 * j // d}\trs{j}\t0\t{1 + 15_000 * j}\tG\tA\n" for j in range(d))
        for name, span in spans.items():
            (folder / f"{name}.bim").write_text(bim)
            fam = (f"f{i} p{i} 0 0 0 -9\n" for i in range(n)[span])
            (folder / f"{name}.fam").write_text("".join(fam))
            (folder / f"{name}.bed").write_bytes(b"\x6c\x1b\x01")
        fst, gram = np.geomspace(0.05, 0.005, K + 1), np.zeros((n, n))
        for _ in range(d // 1_000):
            ancestral = rng.uniform(0.2, 0.8, (1_000, 1))
            frequency = rng.beta(ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1))
            calls = (rng.random((2, 1_000, n), "f4") < frequency[:, np.arange(n) % (K + 1)]).sum(0)
            mean = calls.mean(axis=1, keepdims=True)
            scaled = ((calls - mean) / np.sqrt(mean * (1 - mean / 2))).astype("f4")
            gram += scaled.T @ scaled
            codes = np.array([3, 2, 0], np.uint8)[calls]
            codes[rng.random(codes.shape, "f4") < np.repeat(lacking, third)] = 1
            for name, span in spans.items():
                quads = codes[:, span].reshape(1_000, -1, 4) << np.arange(0, 8, 2, dtype="u1")
                with (folder / f"{name}.bed").open("ab") as file:
                    file.write(quads.sum(axis=2, dtype=np.uint8).tobytes())
        np.save(folder / "truth.npy", eigh(gram, subset_by_index=(n - K, n - 1))[1])

    return cached(f"missing-calls-{n}-{d}-{'-'.join(map(str, lacking))}", make)


def _error(scores: np.ndarray, truth: np.ndarray, lacking: np.ndarray) -> float:
    known = np.column_stack([scores, np.ones(len(scores))])
    left = truth - known @ np.linalg.lstsq(known, truth)[0]
    return float(np.linalg.norm(left[lacking]) / np.linalg.norm(truth[lacking]))


def _scores(path: Path, separator: str = ",") -> np.ndarray:
    return pl.read_csv(path, separator=separator).select("^PC.*$").to_numpy()


def run(size: str) -> Iterator[Row]:
    for n, d, lacking in INPUTS[size]:
        yield compare(n, d, lacking)


def compare(n: int, d: int, lacking: tuple[float, ...]) -> Row:
    folder, peer = _input(n, d, lacking), None
    truth, sparse = np.load(folder / "truth.npy"), np.repeat(lacking, n // 3) > 0
    with tempfile.TemporaryDirectory() as temporary:
        out, beds = Path(temporary, "out"), [folder / f"{site}.bed" for site in SITES]
        ours = command("fedpca", "simulate", *beds, "-k", K, "--out", out, "--overwrite")
        scores = np.vstack([_scores(out / "sites" / site / "scores.csv") for site in SITES])
        accuracy = f"error {_error(scores, truth, sparse):.4f}"
        if shutil.which("emu"):
            threads = len(os.sched_getaffinity(0))
            peer = command("emu", "-b", folder / "pooled", "-e", K, "-t", threads, "-o", out)
            theirs = _scores(out.with_suffix(".eigvecs"), "\t")
            accuracy += f", EMU {_error(theirs, truth, sparse):.4f}"
    shares = ", ".join(f"{share:.0%}" for share in lacking)
    return Row(f"{n:,} × {d:,}, sites lack {shares}", "CLI", ours, "EMU", peer, accuracy)
