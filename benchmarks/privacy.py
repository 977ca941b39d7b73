"""Draws ε against accuracy for private studies, beside OpenDP's PCA where that finishes.

    python -m benchmarks.privacy [--draws N] [--patience SECONDS] [--out PICTURE]

Each point is the median of whole `simulate` studies, with fresh noise. The bounds are five standard
deviations either side of 0, and the mean is one standard deviation from 0. OpenDP gets the pooled
rows, pure ε, the true row count, and the longest true row as its norm. It protects a changed row,
which counts as two here, so it is given 2ε.
"""

import argparse
import multiprocessing
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles

from benchmarks.harness import ROOT

EPSILONS = (0.25, 0.5, 1.0, 2.0, 4.0)
#: Rows, features, and the standard deviations of the components above noise of 1.
INPUTS = ((1_000, 5, (3, 2)), (10_000, 100, (8, 7, 6, 5, 4)), (100_000, 50, (8, 7, 6, 5, 4)))


def table(n: int, d: int, spikes: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and bounds that follow from their distribution alone."""
    rng = np.random.default_rng(0)
    signal = np.linalg.qr(rng.standard_normal((d, len(spikes))))[0] * spikes
    spread = np.sqrt(1 + np.square(signal).sum(axis=1))
    rows = rng.standard_normal((n, d))
    rows += rng.standard_normal((n, len(spikes))) @ signal.T + spread
    return rows, np.outer(spread, [-5, 5])


def accuracy(rows: np.ndarray, components: np.ndarray) -> tuple[float, float]:
    """The variance that they hold, as a share of the most that so many can, and sin θ."""
    covariance, k = np.cov(rows.T), components.shape[1]
    values, vectors = np.linalg.eigh(covariance)
    held = np.trace(components.T @ covariance @ components) / values[-k:].sum()
    return held, np.sin(subspace_angles(components, vectors[:, -k:]).max())


def ours(rows: np.ndarray, bounds: np.ndarray, k: int, epsilon: float, scaled: bool) -> np.ndarray:
    from fedpca import simulate

    parts = np.array_split(rows, 3)
    return simulate(parts, k=k, epsilon=epsilon, bounds=bounds, standardize=scaled).components


def _opendp(rows: np.ndarray, k: int, epsilon: float) -> np.ndarray:
    import opendp.prelude as dp

    dp.enable_features("contrib", "idealized-numerics", "honest-but-curious")
    norm, (n, d) = float(np.linalg.norm(rows, axis=1).max()), rows.shape
    pca = dp.sklearn.decomposition.PCA(
        epsilon=2 * epsilon, row_norm=norm, n_samples=n, n_features=d, n_components=k
    )
    return pca.fit(rows).components_.T


def peer(rows: np.ndarray, k: int, draws: int, patience: float) -> np.ndarray:
    """By ε, up to the first fit that does not finish in time."""
    found = np.full((len(EPSILONS), 2), np.nan)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for at, epsilon in enumerate(EPSILONS):
            try:
                fits = [
                    pool.apply_async(_opendp, (rows, k, epsilon)).get(patience)
                    for _ in range(draws)
                ]
            except multiprocessing.TimeoutError:
                break
            found[at] = np.median([accuracy(rows, fit) for fit in fits], axis=0)
    return found


def measure(shape: tuple, draws: int, patience: float) -> dict[str, np.ndarray]:
    (rows, bounds), k, curves = table(*shape), len(shape[2]), {}
    for name, scaled in (("fedpca", False), ("fedpca --standardize", True)):
        truth = rows / rows.std(axis=0) if scaled else rows
        runs = [
            [accuracy(truth, ours(rows, bounds, k, epsilon, scaled)) for _ in range(draws)]
            for epsilon in EPSILONS
        ]
        curves[name] = np.median(runs, axis=1)
    return curves | {"OpenDP": peer(rows, k, draws, patience)}


def draw(measured: dict[str, dict[str, np.ndarray]], out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 5), layout="constrained")
    panels = figure.subplots(2, len(measured), sharex=True, sharey="row")
    for (top, bottom), (title, curves) in zip(panels.T, measured.items(), strict=True):
        for name, curve in curves.items():
            top.semilogx(EPSILONS, 100 * curve[:, 0], "o-", label=name)
            bottom.loglog(EPSILONS, curve[:, 1], "o-")
        if np.isnan(curves["OpenDP"]).all():
            top.text(0.95, 0.05, "OpenDP does not finish", transform=top.transAxes, ha="right")
        top.set_title(title)
        bottom.set_xticks(EPSILONS, [f"{epsilon:g}" for epsilon in EPSILONS])
        bottom.set_xticks([], minor=True)
        bottom.set_xlabel("ε")
    panels[0, 0].set_ylabel("variance kept (%)")
    panels[1, 0].set_ylabel("sin θ")
    panels[0, 0].legend(loc="lower right")
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.privacy", description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--patience", type=float, default=20)
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "images" / "epsilon.png")
    arguments, measured = parser.parse_args(), {}
    for shape in INPUTS:
        title = f"{shape[0]:,} × {shape[1]}, K = {len(shape[2])}"
        measured[title] = measure(shape, arguments.draws, arguments.patience)
        for name, curve in measured[title].items():
            cells = " | ".join(f"{held:.2%}, {angle:.3f}" for held, angle in curve)
            print(f"| {title} | {name} | {cells} |", flush=True)
    draw(measured, arguments.out)


if __name__ == "__main__":
    main()
