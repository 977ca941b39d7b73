"""Draws the rate of exact recovery over a grid of two-block models.

    python -m benchmarks.recovery [--nodes N] [--trials T] [--out PICTURE]

Two equal blocks have edges with probability a·log(n)/n within and b·log(n)/n between them. Abbe,
Fan, Wang and Zhong prove that the signs of the second adjacency eigenvector recover the blocks
exactly, as n grows, wherever any method can: where (√a − √b)² > 2. Both methods get the same
graphs. The service's algorithms are called directly, with no transport.
"""

import argparse
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from fedpca_server.communities.job import Job

from benchmarks.harness import ROOT
from fedpca.readers.graphs.listing import Listing, merge, renumber
from fedpca_common.communities.options import CommunityOptions
from fedpca_server.communities.methods import detect

A = np.arange(2, 31, 2.0)
B = np.arange(0.5, 10, 1.0)
METHODS = {"sign": "--method sign", "auto": "default"}


def recovered(n: int, a: float, b: float, rng: np.random.Generator) -> list[bool]:
    """Whether each method places every node of one graph."""
    truth, (sources, targets) = np.arange(n) % 2, np.triu_indices(n, 1)
    chances = np.where(truth[sources] == truth[targets], a, b) * np.log(n) / n
    drawn = rng.random(len(chances)) < chances
    graph, positions = renumber(merge(Listing(list(range(n)), sources[drawn], targets[drawn])), n)
    found = (detect(graph, CommunityOptions(k=2, method=name), Job()) for name in METHODS)
    return [
        np.sum(each.labels == truth[positions]) in (0, n) and len(positions) == n for each in found
    ]


def measure(n: int, trials: int) -> np.ndarray:
    """The rates by method, b and a. They are NaN where a ≤ b, which the theorem leaves out."""
    rates = np.full((len(METHODS), len(B), len(A)), np.nan)
    for (row, b), (column, a) in product(enumerate(B), enumerate(A)):
        if a > b:
            rng = np.random.default_rng([row, column])
            rates[:, row, column] = np.mean([recovered(n, a, b, rng) for _ in range(trials)], 0)
    return rates


def draw(rates: np.ndarray, title: str, out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    panels, b = figure.subplots(1, 2, sharey=True), np.linspace(0, 10, 200)
    for panel, name, rate in zip(panels, METHODS.values(), rates, strict=True):
        mesh = panel.pcolormesh(A, B, rate, vmin=0, vmax=1, cmap="cividis")
        panel.plot((np.sqrt(b) + np.sqrt(2)) ** 2, b, color="red", label="(√a − √b)² = 2")
        panel.set(title=name, xlabel="a", ylim=(0, 10))
    panels[0].set_ylabel("b")
    panels[0].legend(loc="upper left")
    figure.colorbar(mesh, label="rate of exact recovery")
    figure.suptitle(title)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "images" / "recovery.png")
    arguments = parser.parse_args()
    rates = measure(arguments.nodes, arguments.trials)
    draw(rates, f"{arguments.nodes} nodes, {arguments.trials} graphs a cell", arguments.out)
    separation = (np.sqrt(A) - np.sqrt(B)[:, None]) ** 2
    print("| (√a − √b)² | sign | default |\n|---|---|---|")
    for low, high in pairwise((0, 1, 1.5, 2, 2.5, 3, np.inf)):
        sign, auto = np.nanmean(rates[:, (low < separation) & (separation <= high)], axis=1)
        print(f"| {low} to {high} | {sign:.0%} | {auto:.0%} |")
    gains = rates[1] - rates[0]
    print(f"\nThe default is better in {np.sum(gains > 0)} cells, worse in {np.sum(gains < 0)}.")


if __name__ == "__main__":
    main()
