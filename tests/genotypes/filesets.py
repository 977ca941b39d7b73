"""Genotypes as plain arrays, their files, and answers that share no code with the product."""

import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from support.oracles import shared

COMPLEMENT = str.maketrans("ACGT", "TGCA")
CHROM, ID, CM, POS, ALT, REF = range(6)


@dataclass(frozen=True)
class Genotypes:
    """`calls` is people by variants, counting ALT, with −1 for no call. The rest is text."""

    calls: np.ndarray
    bim: np.ndarray
    fam: np.ndarray

    def people(self, which):
        return replace(self, calls=self.calls[which], fam=self.fam[which])

    def variants(self, which):
        return replace(self, calls=self.calls[:, which], bim=self.bim[which])

    def named(self, ids):
        index = {name: column for column, name in enumerate(self.bim[:, ID])}
        return self.variants([index[name] for name in ids])

    def edited(self, which, column, values):
        bim = self.bim.copy()
        bim[which, column] = values
        return replace(self, bim=bim)

    def swapped(self, which):
        calls = self.calls.copy()
        calls[:, which] = np.where(calls[:, which] < 0, -1, 2 - calls[:, which])
        other = self.edited(which, ALT, self.bim[which, REF])
        return replace(other.edited(which, REF, self.bim[which, ALT]), calls=calls)

    def alphabetical(self):
        """As a study counts them: ALT is the later letter."""
        return self.swapped(self.bim[:, ALT] < self.bim[:, REF])

    def flipped(self, which):
        alleles = np.vectorize(lambda allele: allele.translate(COMPLEMENT))(self.bim[which, ALT:])
        return self.edited(which, slice(ALT, None), alleles)

    def thirds(self):
        return [self.people(slice(start, None, 3)) for start in range(3)]

    def write(self, prefix):
        codes = np.array([3, 2, 0, 1], np.uint8)[self.calls.T]
        codes = np.pad(codes, ((0, 0), (0, -len(self.fam) % 4))).reshape(len(codes), -1, 4)
        body = (codes << np.array([0, 2, 4, 6], np.uint8)).sum(axis=2, dtype=np.uint8)
        Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + body.tobytes())
        for suffix, table in (("bim", self.bim), ("fam", self.fam)):
            lines = ("\t".join(row) + "\n" for row in table.tolist())
            Path(f"{prefix}.{suffix}").write_text("".join(lines))
        return Path(f"{prefix}.bed")


def write_sites(folder, parts):
    return [part.write(folder / f"site{number:02}") for number, part in enumerate(parts)]


def write_vcf(path, data, cells=None, keys="GT"):
    """`cells` is the text of each person and variant, or else that of the calls."""
    if cells is None:
        cells = np.array(["0/0", "0/1", "1/1", "./."], object)[data.calls]
    lines = [
        ["##fileformat=VCFv4.2"],
        ['##FORMAT=<ID=GT,Number=1,Type=String,Description="">'],
        ['##FORMAT=<ID=DS,Number=A,Type=Float,Description="">'],
        ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *data.fam[:, 1]],
    ]
    for variant, row in zip(data.bim[:, [CHROM, POS, ID, REF, ALT]], cells.T, strict=True):
        lines.append([*variant, ".", ".", ".", keys, *row])
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
    return path


def words(path):
    return np.array([line.split() for line in Path(path).read_text().splitlines()], object)


def public(name):
    """A public data set, and each person's population."""
    folder = shared(f"genotypes/{name}")
    bim, fam = words(folder / f"{name}.bim"), words(folder / f"{name}.fam")
    body = np.fromfile(folder / f"{name}.bed", np.uint8, offset=3).reshape(len(bim), -1, 1)
    codes = (body >> np.array([0, 2, 4, 6], np.uint8) & 3).reshape(len(bim), -1)[:, : len(fam)]
    population = {person: group for _, person, group in words(folder / "pops.tsv")}
    groups = np.array([population[person] for person in fam[:, 1]])
    return Genotypes(np.array([2, -1, 1, 0], np.int8)[codes.T], bim, fam), groups


def generate(n=150, d=600, groups=4, fst=0.1, missing=0.01, seed=0):
    """Populations in runs of people, on two chromosomes, with no A/T or C/G variants."""
    rng = np.random.default_rng(seed)
    ancestral = rng.uniform(0.2, 0.8, d)
    drift = np.sqrt(fst * np.linspace(1, 0.3, groups))[:, None] * rng.standard_normal((groups, d))
    frequency = np.clip(ancestral + drift * np.sqrt(ancestral * (1 - ancestral)), 0.05, 0.95)
    calls = rng.binomial(2, frequency[np.arange(n) * groups // n]).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = -1
    alleles = rng.choice(["AC", "AG", "TC", "GT", "CA", "GA"], d)
    bim = [
        [str(1 + 2 * j // d), f"rs{j}", "0", str(1000 + 100_000 * j), *alleles[j]] for j in range(d)
    ]
    fam = [[f"f{i}", f"p{i}", "0", "0", "0", "-9"] for i in range(n)]
    return Genotypes(calls, np.array(bim, object), np.array(fam, object))


def offspring(first, second, rng):
    """A child of each pair of people. Phase is drawn at random, and crosses over each 100 Mb."""
    chromosome, position = first.bim[:, CHROM], first.bim[:, POS].astype(int)
    chance = np.where(np.r_[True, chromosome[1:] != chromosome[:-1]], 0.5, 0)
    chance = np.maximum(chance, np.clip(np.diff(position, prepend=0) / 1e8, 0, 0.5))
    gametes = []
    for parent in (first, second):
        strand = np.cumsum(rng.random(parent.calls.shape) < chance, axis=1) % 2
        phase = getattr(parent, "phase", rng.integers(2, size=strand.shape))
        gametes.append(np.where(parent.calls == 1, phase ^ strand, parent.calls // 2))
    calls = np.where(np.minimum(*gametes) < 0, -1, sum(gametes)).astype(np.int8)
    fam = first.fam.copy()
    fam[:, 1] = fam[:, 1] + "+" + second.fam[:, 1]
    return Child(calls, first.bim, fam, gametes[0])


@dataclass(frozen=True)
class Child(Genotypes):
    """`phase` is the allele from the first parent."""

    phase: np.ndarray


def together(*parts):
    calls, fam = (np.vstack([getattr(part, name) for part in parts]) for name in ("calls", "fam"))
    return Genotypes(calls, parts[0].bim, fam)


def means(calls):
    return np.maximum(calls, 0).sum(axis=0) / np.maximum((calls >= 0).sum(axis=0), 1)


def standardize(calls, center=None, frequency_of=None):
    p = means(calls if frequency_of is None else frequency_of) / 2
    deviation = np.where(calls < 0, 0, calls - (2 * p if center is None else center))
    return deviation / np.sqrt(np.maximum(2 * p * (1 - p), 1e-30))


def top_axes(rows, k):
    return np.linalg.svd(rows, full_matrices=False)[2][:k].T


def correlations(first, second):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)])


def plink2(*arguments):
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    done = subprocess.run(
        ["plink2", "--threads", "1", "--memory", "1000", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stdout + done.stderr


def convert(bed, form):
    """The same genotypes as "pgen", "pgen-zst", "vcf", "vcf.gz" or "bcf", written by plink2."""
    out = f"{bed.with_suffix('')}-{form.replace('.', '-')}"
    how = {
        "pgen": ["--make-pgen"],
        "pgen-zst": ["--make-pgen", "vzs"],
        "vcf": ["--export", "vcf", "id-paste=iid"],
        "vcf.gz": ["--export", "vcf", "bgz", "id-paste=iid"],
        "bcf": ["--export", "bcf", "id-paste=iid"],
    }
    plink2("--bfile", bed.with_suffix(""), *how[form], "--out", out)
    return Path(f"{out}.{form.removesuffix('-zst')}")
