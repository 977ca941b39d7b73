"""Measures both errors of the findings on public data: artefacts missed, and honest sites stopped.

    python -m benchmarks.findings [tables|genotypes|honest|cost ...] [--misses]

Each artefact is planted at one site, at several strengths. It counts if a plain SVD of the pooled
rows moves by sin θ 0.1 or more. It is caught if a study stops on it, or has a finding that the
clean data lacks and that names the planted feature. Studies run in memory, with default options.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

import fedpca
from benchmarks.harness import ROOT
from fedpca.steps.findings.finding import FindingError
from fedpca_common.errors import RefusedError

sys.path.insert(0, str(ROOT / "tests"))
MemoryStudy = import_module("support.memory").MemoryStudy
sin_theta = import_module("support.oracles").sin_theta
DATA = import_module("support.oracles").SHARED_DATA
filesets = import_module("genotypes.filesets")

MOVES, K = 0.1, 2
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
Parts = list[pd.DataFrame]
#: A finding's kind and one of its features, or "" where it names none.
Named = set[tuple[str, str]]


def outcome(parts: list[Any], **options: Any) -> tuple[bool, Named]:
    """Whether the study stops, and what is found."""
    try:
        found = [f for r in MemoryStudy(parts, **options).run() for f in r.summary["findings"]]
        stopped = False
    except FindingError as error:
        found, stopped = [finding.as_dict() for finding in error.findings], True
    return stopped, {(f["kind"], name) for f in found for name in f["features"] or [""]}


def axes(rows: Any, k: int = K, standardize: bool = False) -> Any:
    rows = np.array(rows, np.float64)
    rows = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    if standardize:
        rows /= np.maximum(rows.std(axis=0), 1e-12)
    wide = rows.shape[1] > len(rows)
    square = rows @ rows.T if wide else rows.T @ rows
    top = eigh(square, subset_by_index=(len(square) - k, len(square) - 1))[1]
    return np.linalg.qr(rows.T @ top)[0] if wide else top


def by(frame: pd.DataFrame, labels: Any) -> Parts:
    return [part.reset_index(drop=True) for _, part in frame.groupby(np.asarray(labels))]


def dealt(frame: pd.DataFrame) -> Parts:
    return by(frame, np.random.default_rng(0).integers(3, size=len(frame)))


def hospitals() -> Parts:
    """With their real codes for missing mended."""
    paths = sorted((DATA / "tables/heart_disease").glob("*.data"))
    parts = [pd.read_csv(path, names=HEART.split(), na_values="?") for path in paths]
    return [part.astype(float).replace({"chol": 0, "trestbps": 0}, np.nan) for part in parts]


def penguins() -> Parts:
    birds = pd.read_csv(DATA / "tables/penguins/penguins.csv").dropna()
    return by(birds.select_dtypes("number").drop(columns="year").astype(float), birds.island)


def cells() -> tuple[pd.DataFrame, Any, Any]:
    """Counts, with each cell's platform and cell line."""
    stems = [DATA / f"tables/sc_mixology/sc_{name}" for name in ("celseq2", "dropseq")]
    parts = [pd.read_csv(f"{stem}.count.csv.gz").T for stem in stems]
    lines = [
        pd.read_csv(f"{stem}.metadata.csv.gz").cell_line_demuxlet[part.index]
        for stem, part in zip(stems, parts, strict=True)
    ]
    platform = np.repeat([0, 1], list(map(len, parts)))
    return pd.concat(parts, join="inner").reset_index(drop=True), platform, np.concatenate(lines)


def spoiled(column: pd.Series, rng: Any) -> Iterator[tuple[str, str, pd.Series]]:
    """The artefact, its strength, and the column with it."""
    order = rng.permutation(np.flatnonzero(column.notna()))
    for factor in (1 / 1000, 1 / 18, 1 / 2.54, 2.2, 10, 88.4):
        yield "other units", f"x{factor:.3g}", column * factor
    for code, share in product((-999, -9, 0, 9999), (0.02, 0.1, 0.4)):
        hit = column.index.isin(order[: max(1, round(share * len(order)))])
        yield "a code for missing", f"{code} in {share:.0%}", column.mask(hit, code)
    for factor in (10, 100, 1000):
        yield "a typo", f"x{factor}", column.mask(column.index == order[0], column * factor)
    yield "a logged column", "ln", np.log(column)


def table_trials() -> Iterator[tuple[str, str, float, bool, bool]]:
    """The artefact, where it was planted, how far it moves, and whether it is caught and stops."""
    rng, cancer = np.random.default_rng(0), load_breast_cancer(as_frame=True).data
    sets = {
        "heart": (hospitals(), ["age", "trestbps", "chol", "thalach"]),
        "penguins": (penguins(), list(penguins()[0])),
        "cancer": (dealt(cancer), ["mean radius", "mean area", "worst texture"]),
    }
    for (name, (parts, features)), standardize in product(sets.items(), (False, True)):
        options = {"k": K, "standardize": standardize}
        clean, known = axes(pd.concat(parts), K, standardize), outcome(parts, **options)[1]

        def trial(label: str, changed: Parts, feature: str) -> tuple[str, float, bool, bool]:
            found = axes(pd.concat(changed), K, standardize)  # noqa: B023
            padded = np.pad(clean, ((0, len(found) - len(clean)), (0, 0)))  # noqa: B023
            if (moved := sin_theta(found, padded)) < MOVES:
                return label, moved, False, False
            stopped, named = outcome(changed, **options)  # noqa: B023
            return label, moved, feature in {f for _, f in named - known}, stopped  # noqa: B023

        where = name + ", standardized" * standardize
        for feature in features:
            site = rng.choice([i for i, part in enumerate(parts) if part[feature].count()])
            for kind, strength, column in spoiled(parts[site][feature], rng):
                changed = [
                    *parts[:site],
                    parts[site].assign(**{feature: column}),
                    *parts[site + 1 :],
                ]
                yield kind, *trial(f"{where}: {feature} {strength} at {site}", changed, feature)
        for span in (0, 10**5, 10**9):
            numbered = [
                part.assign(ref=span + rng.choice(span or len(part), len(part), replace=False))
                for part in parts
            ]
            yield "an ID", *trial(f"{where}: from {span}", numbered, "ref")
    yield from logged_trials()


def logged_trials() -> Iterator[tuple[str, str, float, bool, bool]]:
    counts = cells()[0].iloc[:, ::8]
    a, b, c = dealt(counts)
    forms = {
        "log1p": np.log1p(c),
        "log2": np.log2(c + 1),
        "normalised": np.log1p(1e4 * c.div(c.sum(axis=1), axis=0)),
    }
    transforms = {
        "none": lambda x: x,
        "log1p": np.log1p,
        "normalize-log1p": lambda x: np.log1p(1e4 * x.div(x.sum(axis=1), axis=0)),
    }
    for (form, logged), (name, apply) in product(forms.items(), transforms.items()):
        moved = sin_theta(*(axes(apply(pd.concat([a, b, last]))) for last in (c, logged)))
        stopped, named = outcome([a, b, logged.round(4)], k=K, transform=name)
        yield "a logged site", f"{form}, then {name}", moved, ("logged", "") in named, stopped


@contextmanager
def written(data: Any, labels: Any) -> Iterator[list[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        yield [
            data.people(np.flatnonzero(labels == label)).write(Path(folder) / f"s{label}")
            for label in np.unique(labels)
        ]


def genotype_axes(calls: Any, k: int) -> Any:
    calls = np.where(calls < 0, np.nan, calls)
    frequency = np.nanmean(calls, axis=0) / 2
    return axes(calls / np.sqrt(np.maximum(frequency * (1 - frequency), 1e-3)), k)


def genotype_trials() -> Iterator[tuple[str, str, float, bool, bool]]:
    rng, (everyone, groups) = np.random.default_rng(0), filesets.public("hapmap3")
    europe = everyone.people(np.flatnonzero(np.isin(groups, ["CEU", "TSI"])))
    half = everyone.people(np.arange(0, len(groups), 2))
    continent = np.isin(groups, ["CHB", "CHD", "JPT"]) + 2 * np.isin(groups, ["YRI", "LWK", "MKK"])
    splits = {
        "Europe, dealt": (europe, np.arange(len(europe.calls)) % 3, 1),
        "all, dealt": (half, np.arange(len(half.calls)) % 3, 4),
        "all, by continent": (half, continent[::2], 4),
    }
    for name, (data, labels, k) in splits.items():
        clean, rows = genotype_axes(data.calls, k), np.flatnonzero(labels == 2)
        strengths = [(0.01, 0.3), (0.01, 0.7), (0.03, 0.3), (0.03, 0.7), (0.003, 1), (0.01, 1)]
        for share, rate in [*strengths, (1, 0)]:
            calls = data.calls.copy()
            hit = np.ix_(rows, rng.choice(calls.shape[1], int(share * calls.shape[1]), False))
            kind = "a batch effect" if rate else "no reference calls"
            if rate:
                calls[hit] += rng.binomial(np.where(calls[hit] < 0, 0, 2 - calls[hit]), rate)
            else:
                calls[hit] = np.where(calls[hit] == 0, -1, calls[hit])
            stopped, named = False, set[tuple[str, str]]()
            if (moved := sin_theta(genotype_axes(calls, k), clean)) >= MOVES:
                with written(replace(data, calls=calls), labels) as parts:
                    stopped, named = outcome(parts, k=k)
            yield kind, f"{name}: {rate:.0%} of REF at {share:.1%}", moved, bool(named), stopped


def laboratories(seed: int, sigma: float) -> Parts:
    """Log-normal values, rounded as reported, at sites whose patients differ up to twofold."""
    rng = np.random.default_rng(seed)
    typical = 10 ** rng.uniform(0, 3, 20)
    return [
        pd.DataFrame(
            (typical * 2 ** rng.uniform(-0.5, 0.5, 20) * rng.lognormal(0, sigma, (n, 20))).round(1)
        ).add_prefix("lab")
        for n in (60, 400, 3000)
    ]


def honest_splits() -> Iterator[tuple[str, list[Any], dict[str, Any]]]:
    for name, load in (("digits", load_digits), ("wine", load_wine)):
        bunch = load(as_frame=True)
        yield f"{name} by label", by(bunch.data, bunch.target), {}
    yield "penguins by island", penguins(), {}
    yield "heart disease by hospital, codes mended", hospitals(), {}
    counts, platform, line = cells()
    for transform, (name, labels) in product(
        ("none", "normalize-log1p"), (("platform", platform), ("cell line", line))
    ):
        yield f"single-cell counts by {name}", by(counts, labels), {"transform": transform}
    for sigma, seed in product((0.5, 1, 2), range(10)):
        yield "skewed laboratory values (simulated)", laboratories(seed, sigma), {}
    for name in ("hapmap3", "hgdp_europe"):
        with written(*filesets.public(name)) as parts:
            yield f"{name} by population", parts, {"min_rows": 5}


def report_planted(trials: Iterator[tuple[str, str, float, bool, bool]], misses: bool) -> None:
    tally, kinds = Counter[tuple[str, int]](), dict[str, None]()
    for kind, label, moved, caught, stopped in trials:
        counts = moved >= MOVES
        kinds[kind] = None
        for column, hit in enumerate((True, counts, counts and caught, counts and stopped)):
            tally[kind, column] += hit
            tally["all", column] += hit
        if misses and counts and not caught:
            print(f"missed: {kind}, {label}, sin θ {moved:.2f}", file=sys.stderr)
    print("| artefact | planted | move the components | caught | of those, by a stop |")
    print("|---|---|---|---|---|")
    for kind in (*kinds, "all"):
        print(f"| {kind} | {' | '.join(str(tally[kind, column]) for column in range(4))} |")


def report_honest(misses: bool) -> None:
    tally, kinds = Counter[tuple[str, int]](), dict[str, set[str]]()
    for name, parts, options in honest_splits():
        try:
            stopped, named = outcome(parts, k=K, **options)
        except RefusedError:
            # The guards of privacy come after all stops. Without them, the study shows the rest.
            print(f"refused by a privacy limit: {name}, {options}", file=sys.stderr)
            stopped, named = outcome(parts, k=K, max_leverage=1, max_columns=1000, **options)
        tally.update({(name, 0): 1, (name, 1): int(stopped), (name, 2): int(bool(named))})
        kinds.setdefault(name, set()).update(kind for kind, _ in named)
        if misses and stopped:
            print(f"stopped: {name}, {sorted(named)}", file=sys.stderr)
    print("| honest split | studies | stopped | with a finding | kinds |\n|---|---|---|---|---|")
    for name, found in kinds.items():
        counts = " | ".join(str(tally[name, column]) for column in range(3))
        print(f"| {name} | {counts} | {', '.join(sorted(found))} |")


def report_cost() -> None:
    """The time inside the findings' steps, as a share of a whole `simulate`."""
    spent = [0.0]

    def timed(function: Any) -> Any:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                spent[0] += time.perf_counter() - start

        return call

    rng = np.random.default_rng(0)

    def table(n: int, d: int) -> list[Any]:
        mix = rng.normal(size=(10, d))
        return [rng.normal(size=(n, 10)) @ mix + rng.normal(size=(n, d)) for _ in range(3)]

    everyone, groups = filesets.public("hapmap3")
    with ExitStack() as stack:
        for name in (
            *("own_table.run", "pooled_table.run", "components.conclude"),
            *("own_genotypes.run", "pooled_genotypes._objections"),
        ):
            module, function = f"fedpca.steps.findings.{name}".rsplit(".", 1)
            original = getattr(import_module(module), function)
            stack.enter_context(patch(f"{module}.{function}", timed(original)))
        inputs = {
            "200 x 12": table(200, 12),
            "2,000 x 100": table(2000, 100),
            "200,000 x 50": table(200_000, 50),
            "200,000 x 50, skewed": [np.exp(part / 4) for part in table(200_000, 50)],
            "2,000 x 5,000": table(2000, 5000),
            "HapMap3": stack.enter_context(written(everyone, np.unique_inverse(groups)[1] % 3)),
        }
        print("| at each of three sites | study | findings | share |\n|---|---|---|---|")
        for name, parts in inputs.items():
            runs = []
            for _ in range(3):
                spent[0], start = 0.0, time.perf_counter()
                fedpca.simulate(parts, k=10)
                runs.append((time.perf_counter() - start, spent[0]))
            whole, part = min(runs)
            print(f"| {name} | {whole:.2f} s | {part * 1000:.0f} ms | {part / whole:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tables", "genotypes", "honest", "cost"])
    parser.add_argument("--misses", action="store_true", help="list each error")
    arguments = parser.parse_args()
    reports = {
        "tables": lambda: report_planted(table_trials(), arguments.misses),
        "genotypes": lambda: report_planted(genotype_trials(), arguments.misses),
        "honest": lambda: report_honest(arguments.misses),
        "cost": report_cost,
    }
    for part in arguments.parts:
        reports[part]()
        print()


if __name__ == "__main__":
    main()
