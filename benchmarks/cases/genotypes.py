"""Three sites of genotypes, files in to files out, beside plink2 on the pooled file.

Twelve populations have drifted from one ancestor, with Fst from 0.1 down to 0.003, and each site
holds four of them. One call in 200 is missing. In the "five populations" input, six of the ten
components are noise, which is the slowest case for any iteration.

The peer is `plink2 --pca approx` above 5,000 people, as its manual advises, and else its exact
PCA. It must run on OpenBLAS (Debian's libopenblas0-pthread): on the reference BLAS it is many
times slower. With "own processes", the memory is that of the largest site. The peer in projection
is `plink2 --score`, which does not correct for shrinkage.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import polars as pl

from benchmarks.cases.study import own_processes
from benchmarks.harness import Measure, Row, cached, call, command, timed

K = 10
SITES = ("a", "b", "c")
#: People, variants and populations.
INPUTS = {
    "small": [(1_000, 10_000, 12)],
    "usual": [(10_000, 100_000, 12), (1_387, 197_146, 12), (1_387, 197_146, 5)],
    "tenfold": [(100_000, 100_000, 12)],
}


@numba.njit
def _draw(frequency: np.ndarray, population: np.ndarray, seed: int, rows: np.ndarray) -> None:
    """Fill rows of a .bed. SplitMix64 gives each call its two alleles and its chance of loss."""
    for variant in range(len(rows)):
        limits = (frequency[variant] * 2**16).astype(np.uint64)
        for person in range(len(population)):
            z = np.uint64((seed + variant) * len(population) + person + 1)
            z *= np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            limit = limits[population[person]]
            first, second = np.uint16(z >> np.uint64(48)), np.uint16(z >> np.uint64(32))
            code = 0b00_10_11 >> 2 * ((first < limit) + (second < limit)) & 3
            code = 1 if np.uint16(z >> np.uint64(16)) < 328 else code
            rows[variant, person >> 2] |= code << 2 * (person & 3)


def genotype_input(n: int, d: int, populations: int) -> Path:
    def make(folder: Path) -> None:
        rng = np.random.default_rng(0)
        ancestral, fst = rng.uniform(0.05, 0.95, (d, 1)), np.geomspace(0.1, 0.003, populations)
        frequency = rng.beta(ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1))
        # Sites start on a byte, so each one's file is a slice of the pooled rows.
        edges = [n * site // 12 * 4 for site in range(3)] + [n]
        spans = {site: edges[index : index + 2] for index, site in enumerate(SITES)}
        spans["pooled"] = [0, n]
        places = (divmod(j, -(-d // 22)) for j in range(d))
        bim = "".join(
            f"{1 + chromosome}\trs{j}\t0\t{1 + 15_000 * rank}\tA\tG\n"
            for j, (chromosome, rank) in enumerate(places)
        )
        for name, (start, stop) in spans.items():
            (folder / f"{name}.bim").write_text(bim)
            fam = (f"f{i} p{i} 0 0 0 -9\n" for i in range(start, stop))
            (folder / f"{name}.fam").write_text("".join(fam))
            (folder / f"{name}.bed").write_bytes(b"\x6c\x1b\x01")
        population = np.arange(n) * populations // n
        for first in range(0, d, 1_000):
            rows = np.zeros((min(1_000, d - first), -(-n // 4)), np.uint8)
            _draw(frequency[first:], population, first, rows)
            for name, (start, stop) in spans.items():
                with (folder / f"{name}.bed").open("ab") as file:
                    file.write(rows[:, start // 4 : -(-stop // 4)].tobytes())

    return cached(f"genotypes-{n}-{d}-{populations}", make)


def simulate(folder: Path, method: str) -> dict[str, object]:
    import fedpca

    with timed():
        run = fedpca.simulate([folder / f"{site}.bed" for site in SITES], k=K, method=method)
    return run.summary


def project(model: Path, bed: Path) -> None:
    import fedpca

    with timed():
        fedpca.load(model).transform(bed)


def _accuracy(ours: Path, theirs: Path) -> str:
    def vectors(*paths: Path) -> np.ndarray:
        return np.vstack([pl.read_csv(path, separator="\t")[:, 2:].to_numpy() for path in paths])

    mine = vectors(*(ours / "sites" / site / "pca.eigenvec" for site in SITES))
    k = mine.shape[1]
    cosines = np.abs(np.sum(mine * vectors(theirs.with_suffix(".eigenvec"))[:, :k], axis=0))
    ratio = np.loadtxt(ours / "pca.eigenval") / np.loadtxt(theirs.with_suffix(".eigenval"))[:k]
    return f"{k} components: r ≥ {cosines.min():.5f}, eigenvalues {np.abs(ratio - 1).max():.0e}"


def _studies(n: int, d: int, populations: int, work: Path) -> Iterator[Row]:
    folder = genotype_input(n, d, populations)
    case, out = f"{n:,} × {d:,} .bed, {populations} populations", work / "out"
    beds = [folder / f"{site}.bed" for site in SITES]
    how = ["meanimpute", *(["approx"] if n > 5_000 else [])]
    peer_name = "plink2 --pca " + " ".join(how)
    pooled = ("--bfile", folder / "pooled", "--maf", 0.01, "--out", work / "plink")
    peer = command("plink2", *pooled, "--pca", K, *how)

    def row(label: str, through: str, ours: Measure) -> Row:
        summary = json.loads((out / "summary.json").read_text())
        accuracy = _accuracy(out, work / "plink")
        cost = (summary["rounds"], summary["bytes_sent"])
        return Row(f"{case}, {label}", through, ours, peer_name, peer, accuracy, *cost)

    study = ("fedpca", "simulate", *beds, "-k", K, "--out", out, "--overwrite")
    yield row("auto", "CLI", command(*study))
    yield row("exact", "CLI", command(*study, "--method", "exact"))
    if (n, d, populations) in INPUTS["usual"][1:]:
        return
    yield row("exact", "API", call(simulate, folder, "exact", repeats=1))
    yield row("exact, own processes", "CLI", own_processes(beds, work))
    yield from _projections(f"{case}, projection", folder / "pooled.bed", out, work)


def _projections(case: str, bed: Path, result: Path, work: Path) -> Iterator[Row]:
    peer = command(
        *("plink2", "--bfile", bed.with_suffix(""), "--read-freq", result / "pca.acount"),
        *("--score", result / "pca.eigenvec.allele", 2, 5, "header-read", "no-mean-imputation"),
        *("variance-standardize", "--score-col-nums", f"6-{5 + K}", "--out", work / "scored"),
    )
    ours = command("fedpca", "project", result, bed, "--out", work / "new.csv", "--overwrite")
    mine = pl.read_csv(work / "new.csv")[:, -K:].to_numpy()
    theirs = pl.read_csv(work / "scored.sscore", separator="\t")[:, -K:].to_numpy()
    least = np.abs(np.corrcoef(mine.T, theirs.T).diagonal(K)).min()
    accuracy = f"against plink2: r ≥ {least:.5f}"
    yield Row(case, "CLI", ours, "plink2 --score", peer, accuracy)
    yield Row(case, "API", call(project, result, bed), "plink2 --score", peer, accuracy)


def run(size: str) -> Iterator[Row]:
    for shape in INPUTS[size]:
        with tempfile.TemporaryDirectory() as work:
            yield from _studies(*shape, Path(work))
