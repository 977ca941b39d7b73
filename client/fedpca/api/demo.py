"""Genes mirror geography: generated people on a map, whose top two components redraw that map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedpca.api.results import Simulation
from fedpca.api.simulation import simulate
from fedpca.matrices.dense import DenseMatrix
from fedpca.matrices.standardized import Standardized
from fedpca.output.report.clusters import densities
from fedpca.output.report.colors import Coloring
from fedpca.output.report.markup import table
from fedpca.output.report.page import Page
from fedpca.output.report.panels import Panel, side_by_side, stacked
from fedpca.output.report.scores import score_plot
from fedpca.output.report.thinning import rows_to_draw
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.table import Table
from fedpca_common.arrays import Array
from fedpca_common.linalg.subspace import sin_theta
from fedpca_common.protocol.plan import Method

K = 2

# Each region's middle on the map, its extent east and north, and its number of people.
_REGIONS = {
    "west": ((-1.05, 0.0), (0.12, 0.26), 1500),
    "north": ((0.0, 0.62), (0.30, 0.08), 1100),
    "centre": ((-0.05, 0.0), (0.22, 0.14), 1800),
    "south": ((-0.1, -0.6), (0.28, 0.09), 1300),
    "east": ((1.0, 0.05), (0.14, 0.24), 900),
}
_VARIANTS = 3000


@dataclass(frozen=True)
class People:
    """One row for each person: a place on the map, a region, and counts of an allele."""

    places: Array
    regions: Array
    genotypes: Array


@dataclass(frozen=True)
class Trial:
    """One study of the demo. `distance` is sin θ to the PCA of the pooled rows."""

    title: str
    simulation: Simulation
    data_bytes: dict[str, int]
    distance: float

    @property
    def sent(self) -> str:
        return "all masked" if self.simulation.summary["masked"] else "only a basis and a row count"

    @property
    def rounds(self) -> int:
        return int(self.simulation.summary["rounds"])


def generate(seed: int = 6) -> People:
    """Each allele's frequency is a smooth wave across the map, with its own direction.

    A component's sign is arbitrary. With the default seed, PC1 points east and PC2 north.
    """
    rng = np.random.default_rng(seed)
    places = np.vstack([rng.normal(at, extent, (n, 2)) for at, extent, n in _REGIONS.values()])
    regions = np.repeat(list(_REGIONS), [n for *_, n in _REGIONS.values()])
    phases = (places @ rng.normal(0, 0.55, (2, _VARIANTS))).astype(np.float32)
    phases += rng.uniform(0, 2 * np.pi, _VARIANTS).astype(np.float32)
    frequency = rng.uniform(0.3, 0.7, _VARIANTS).astype(np.float32) + 0.25 * np.sin(phases)
    genotypes = np.zeros(frequency.shape, np.float32)
    for _ in range(2):
        genotypes += rng.random(frequency.shape, np.float32) < frequency
    return People(places, regions, genotypes)


def _table(people: People, site: str, rows: Array) -> Table:
    import polars as pl

    labels = pl.DataFrame(
        {"id": [f"person{row}" for row in rows], "region": people.regions[rows].tolist()}
    )
    names = [f"variant{index}" for index in range(_VARIANTS)]
    return Table(site, Contents(DenseMatrix(people.genotypes[rows]), names, True, labels))


def run_trials(people: People) -> Iterator[Trial]:
    """One-shot on sites that are alike, then one-shot and the default on regional sites."""
    everyone = DenseMatrix(people.genotypes)
    columns = np.arange(_VARIANTS)
    pooled = Standardized(everyone, columns, everyone.moments.mean, np.ones(_VARIANTS))
    truth = pooled.principal_axes(K, tol=1e-5).vectors

    def split(homes: Array) -> dict[str, Table]:
        return {site: _table(people, site, np.flatnonzero(homes == site)) for site in _REGIONS}

    mixed = split(np.random.default_rng(0).permutation(people.regions))
    regional = split(people.regions)
    runs: list[tuple[str, dict[str, Table], Method]] = [
        ("one-shot, each site holds people from everywhere", mixed, "one-shot"),
        ("one-shot, each site holds one region", regional, "one-shot"),
        ("the default, each site holds one region", regional, "auto"),
    ]
    for title, tables, method in runs:
        simulation = simulate(tables, k=K, method=method, map=method == "auto")
        sizes = {
            site: held.n_rows * _VARIANTS * people.genotypes.itemsize
            for site, held in tables.items()
        }
        yield Trial(title, simulation, sizes, sin_theta(simulation.components, truth))


def illustrated(people: People, trials: list[Trial]) -> Simulation:
    """The last study, whose report opens with the map beside both studies of regional sites."""
    *_, one_shot, default = (trial.simulation for trial in trials)
    rows = rows_to_draw([people.places])
    panels = [
        Panel("Where the people live", "East", "North", people.places[rows]),
        Panel("The default: all masked", "PC1", "PC2", np.vstack(default.scores)[rows]),
        Panel("One-shot: only a basis sent", "PC1", "PC2", np.vstack(one_shot.scores)[rows]),
    ]
    regions = Coloring.of("site", people.regions[rows].tolist(), list(_REGIONS))
    studies = [(trial.title, trial.sent, trial.rounds, f"{trial.distance:.2g}") for trial in trials]

    ratios, shading = default.summary["explained_variance_ratio"], densities(default.model)
    north = score_plot({"north": default.sites["north"]}, ratios, None, shading)

    def preface(page: Page) -> None:
        page.title = "Demo study: generated people in five regions"
        page.section(
            "Genes mirror geography",
            "Each site holds the generated people of one region, and no site sees another's. The "
            "default redraws the map from their genes alone. One-shot centres each site on "
            "itself, so it suits only sites that are alike.",
            page.figure("map", side_by_side(panels, regions), stacked(panels, regions)),
            table(("Study", "Sent", "Rounds", "Distance to pooled PCA (sin θ)"), studies),
        )
        page.section(
            "What one site sees",
            "With --map, the north's own report shows its people on the density of everyone. Each "
            "site gave only masked counts, for cells that hold five or more of its people.",
            page.figure("one-site", north.drawing()),
        )

    return replace(default, preface=preface)
