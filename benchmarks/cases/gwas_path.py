"""From genotypes to covariates for everyone, beside the same steps in plink2 on the pooled file.

Both sides filter variants, set relatives aside, prune, find ten components and project. The inputs
are those of the `genotypes` case. plink2's KING grows with the square of the people and would take
over an hour on 100,000, so it is not run there. The last rows time the search for relatives between
two sites, and the reading of other formats beside plink2's import.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cases.genotypes import SITES, K, genotype_input
from benchmarks.harness import Measure, Row, cached, call, command, timed

PEOPLE = {"small": 1_000, "usual": 10_000, "tenfold": 100_000}
VARIANTS = 100_000


def plink_steps(folder: Path, n: int, work: Path) -> list[tuple[object, ...]]:
    start = ("plink2", "--bfile", folder / "pooled", "--out", work / "plink")
    passing, kept = ("--maf", 0.01, "--geno", 0.1), ("--keep", work / "plink.king.cutoff.in.id")
    how = ("allele-wts", *(["approx"] if n > 5_000 else []))
    weights = (work / "plink.eigenvec.allele", 2, 5, "header-read", "variance-standardize")
    scoring = ("--score", *weights, "no-mean-imputation", "--score-col-nums", f"6-{5 + K}")
    return [
        (*start, *passing, "--king-cutoff", 0.0884),
        (*start, *passing, *kept, "--indep-pairwise", 100, 1, 0.2),
        (*start, *kept, "--extract", work / "plink.prune.in", "--freq", "counts", "--pca", K, *how),
        (*start, "--read-freq", work / "plink.acount", *scoring),
    ]


def study(folder: Path, work: Path, *options: object) -> Measure:
    beds = [folder / f"{site}.bed" for site in SITES]
    path = ("-k", K, "--relatives", "--prune", "--out", work / "out", "--overwrite")
    return command("fedpca", "simulate", *beds, *path, *options)


def agreement(work: Path) -> str:
    tables = (work / "out" / "pca.covar", work / "plink.sscore")
    ours, theirs = (pl.read_csv(path, separator="\t")[:, -K:].to_numpy() for path in tables)
    return f"against plink2: r ≥ {np.abs(np.corrcoef(ours.T, theirs.T).diagonal(K)).min():.5f}"


def _path(n: int, work: Path) -> Row:
    folder, case = genotype_input(n, VARIANTS, 12), f"{n:,} × {VARIANTS:,} .bed, whole path"
    ours = study(folder, work)
    summary = json.loads((work / "out" / "summary.json").read_text())
    cost = summary["rounds"], summary["bytes_sent"]
    if n > PEOPLE["usual"]:
        return Row(case, "CLI", ours, "", None, "", *cost)
    steps = [command(*step, repeats=1) for step in plink_steps(folder, n, work)]
    peer = Measure(sum(step.seconds for step in steps), max(step.peak_bytes for step in steps))
    return Row(case, "CLI", ours, "plink2, four commands", peer, agreement(work), *cost)


def compare_sketches(n: int) -> None:
    """The time does not depend on what the sketches hold."""
    from fedpca_server.steps.relatives.pairs import related_pairs

    signs = np.random.default_rng(0).integers(2**64, size=(2 * n, 64), dtype=np.uint64)
    with timed():
        related_pairs(signs, np.zeros(2 * n), [n, n], VARIANTS)


def read(path: Path) -> None:
    import fedpca

    for _ in range(2):
        with timed():
            fedpca.read(path)


def reading(work: Path) -> Iterator[Row]:
    source = ("plink2", "--bfile", genotype_input(10_000, VARIANTS, 12) / "pooled")
    forms = {
        "vcf.gz": (("--export", "vcf", "bgz", "--chr", "1-4"), "--vcf"),
        "bcf": (("--export", "bcf", "--chr", "1-4"), "--bcf"),
        "pgen": (("--make-pgen",), "--pfile"),
    }

    def make(folder: Path) -> None:
        for how, _ in forms.values():
            command(*source, *how, "--out", folder / "all", repeats=1)

    folder = cached("genotype-forms", make)
    for suffix, (_, flag) in forms.items():
        path = folder / f"all.{suffix}"
        named = (path.with_suffix(""), "--make-bed") if suffix == "pgen" else (path,)
        peer = command("plink2", flag, *named, "--out", work / "imported")
        count = VARIANTS if suffix == "pgen" else 18_184
        yield Row(f"reading 10,000 × {count:,} .{suffix}", "API", call(read, path), "plink2", peer)


def run(size: str) -> Iterator[Row]:
    n = PEOPLE[size]
    with tempfile.TemporaryDirectory() as work:
        yield _path(n, Path(work))
        case = f"comparing the sketches of two sites of {n:,}"
        yield Row(case, "API", call(compare_sketches, n))
        if size == "usual":
            yield from reading(Path(work))
