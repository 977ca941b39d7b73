"""Rows on a model: their scores, their likelihood, and what rows.csv says of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model import oblique
from fedpca.model.clusters import cluster_columns
from fedpca.model.components import Components
from fedpca.model.observed import Observed, Prior
from fedpca.model.shrinkage import shrinkage
from fedpca_common.arrays import Array

# A row is not described if its distance is this many of the fitted rows' spreads above theirs.
_SPREADS = 4


@dataclass(frozen=True)
class Projection:
    """`plain` is the rows times the components, `expected` is what their whole rows would give,
    and `scores` is what users get. `volume` is a term of the likelihood."""

    model: Components
    observed: Observed
    plain: Array
    expected: Array
    volume: Array
    scores: Array
    #: Each row's squares that the components account for, if they are not orthogonal.
    explained: Array | None = None

    @classmethod
    def of(cls, model: Components, rows: Standardized, used: Array | None = None) -> Self:
        """`rows` have the model's features, or those that are `used`."""
        components, absent = model.components, None
        if used is not None:
            components, absent = components[used], np.delete(components, used, axis=0)
        observed, plain = Observed.of(rows, model.kind), rows.scores(components)
        if not model.orthogonal:
            scores, explained = oblique.fit(model, rows, plain)
            return cls(model, observed, plain, plain, np.zeros(len(plain)), scores, explained)
        if model.prior is None and model.kind == "table":
            return cls(model, observed, plain, plain, np.zeros(len(plain)), plain)
        prior = model.prior or Prior.flat(components.shape[1])
        expected, volume = observed.fit(components, prior, plain, absent)
        scores = plain
        # People who lack only a few calls keep the scores that PLINK gives them.
        if not model.fills_means and len(lacking := observed.gaps.rows):
            scores = plain.copy()
            scores[lacking] = expected[lacking]
        return cls(model, observed, plain, expected, volume, scores)

    def scored(self, scores: Array) -> Self:
        return replace(self, scores=scores)

    @property
    def cells(self) -> Array:
        """Each row's observed cells."""
        return self.observed.rows.n_weighted - self.observed.missing

    @property
    def missing(self) -> Array:
        """Each row's share of missing cells."""
        return 1 - self.cells / self.model.n_used if self.model.n_used else 0 * self.cells

    def leftovers(self) -> tuple[Array, Array]:
        """Each row's share of missing cells, and its squares outside the subspace, were it full."""
        if (inside := self.explained) is None:
            inside = np.einsum("ij,ij->i", self.plain, self.expected)
        outside = self.observed.totals[0] - inside
        return self.missing, np.maximum(outside, 0) * self.model.n_used / np.maximum(self.cells, 1)

    def log_likelihood(self, prior: Prior) -> Array:
        """Of each row's observed cells, once they are centred and scaled."""
        inside = np.einsum("ij,ij->i", self.plain, self.expected * prior.signal)
        volume = self.volume + np.log(prior.variances / prior.noise).sum()
        squares = (self.observed.totals[0] - inside) / prior.noise
        return np.asarray(-(self.cells * np.log(2 * np.pi * prior.noise) + volume + squares) / 2)


def _distance(model: Components, outside: Array) -> Array:
    """If the components leave nothing, no distance exists."""
    usual = model.noise_variance * (model.n_used - model.components.shape[1])
    return np.sqrt(outside / usual) if usual > 0 else np.full(len(outside), np.nan)


def distance_extras(model: Components, n_rows: int, outside: Array) -> dict[str, Array]:
    """The usual distance of a row that was not fitted, and its spread among these fitted ones.

    Both are rounded, and the farthest rows count no more than others, so they describe nobody.
    """
    distance, prior, k = _distance(model, outside), model.prior, model.components.shape[1]
    if prior is None or not distance.size or np.isnan(distance).any():
        return {}
    usual = prior.noise * (model.n_used - k)
    factors = shrinkage(prior.variances, prior.variances.sum() + usual, n_rows, model.n_used)
    # The components took up some of their own rows' noise, which other rows keep.
    stretch = np.sqrt(1 + prior.variances @ (1 - factors**2) / usual)
    offsets = np.square(distance - 1)
    spread = np.sqrt(np.minimum(offsets, np.quantile(offsets, 0.98)).mean())
    spread = max(spread, np.sqrt(0.5 / (model.n_used - k)))
    return {"distances": np.array([round(stretch, 3), float(f"{spread:.2g}")])}


def describe_rows(
    model: Components, reasons: Array, missing: Array, outside: Array
) -> dict[str, Array]:
    """An empty reason marks a fitted row."""
    distance = np.where(missing < 1, _distance(model, outside), np.nan)
    return {"fitted": reasons == "", "reason": reasons, "missing": missing, "distance": distance}


def describe_projected(model: Components, found: Projection) -> dict[str, Array]:
    rows = describe_rows(model, np.full(len(found.scores), "projected"), *found.leftovers())
    return rows | cluster_columns(model, found.scores)


def undescribed(model: Components, rows: dict[str, Array]) -> Array:
    """Marks the projected rows that lie too far from the subspace to be like the fitted ones."""
    usual, spread = model.extras.get("distances", (np.inf, 0))
    # Fewer cells give a less certain distance.
    spread = spread / np.sqrt(np.maximum(1 - rows["missing"], 1e-9))
    return np.asarray(rows["distance"] > usual * (1 + _SPREADS * spread))


def undescribed_note(model: Components, rows: dict[str, Array]) -> str:
    far = undescribed(model, rows)
    if not far.any():
        return ""
    return (
        f"The model does not describe {far.sum():,} of the {len(far):,} rows: their distance is "
        f"{rows['distance'][far].min():.3g} or more, where 1 is usual. They differ from the "
        "study's rows in ways that the scores do not show."
    )
