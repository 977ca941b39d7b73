"""Rows whose missing cells are filled from one estimate of the components after another."""

import numpy as np

from fedpca.matrices.gaps import Fill, Filled
from fedpca.model.observed import Observed, Prior, with_own_part
from fedpca.model.shrinkage import shrinkage
from fedpca_common.arrays import Array
from fedpca_common.linalg import noise
from fedpca_common.linalg.eigensolver import is_narrow
from fedpca_common.steps import refill

_MOST_OWN_REFILLS = 30
_PROBES = 8


class Refilling:
    """`rows` holds the latest values. A row stays at the mean until a `Fill` of it is adopted.

    Uneven gaps also bias the observed cells' mean, so the centre moves by `offset`.
    """

    def __init__(self, observed: Observed) -> None:
        self.observed, self.rows = observed, observed.rows
        self.fills: list[Fill] = []
        self.offset = np.zeros(self.rows.dim)

    def typed(self, values: Array) -> Array:
        return values.astype(np.float32 if self.rows.single else np.float64)

    def propose(self, components: Array, prior: Prior, pooled_rows: int) -> Fill:
        """The values that this model expects in every gap, about the first centre."""
        rows, gaps, dim = self.observed.rows, self.observed.gaps, len(components)
        block = self.typed(components)
        scores = self.observed.fit(components, prior, rows.shifted(self.offset).scores(block))[0]
        if dim > pooled_rows:
            total = prior.variances.sum() + prior.noise * (dim - components.shape[1])
            factors = shrinkage(prior.variances, total, pooled_rows, dim)
            scores = with_own_part(scores, self.rows.scores(block), factors)
        latent = np.column_stack([scores[gaps.rows] * prior.signal, np.ones(len(gaps.rows))])
        axes = rows.unscaled(np.column_stack([components, self.offset]))
        return Fill(gaps, np.arange(len(gaps.rows)), latent, axes)

    def adopt(self, fill: Fill) -> None:
        kept = (old.only(~np.isin(old.which, fill.which)) for old in self.fills)
        self.fills = [part for part in (*kept, fill) if len(part.which)]

    def totals(self, axes: Array) -> Array:
        """Of the filled cells: their squares, and then their sum along each of these axes."""
        rows, totals = self.observed.rows, np.zeros(1 + axes.shape[1])
        block = self.typed(rows.widen(axes) * rows.wide_weight[:, None])
        for fill in self.fills:
            totals[0] += fill.squares(self.typed(rows.wide_weight)).sum(dtype=np.float64)
            totals[1:] += fill.times(block).sum(axis=0, dtype=np.float64)
        return totals

    def center_on(self, offset: Array) -> None:
        """Bring the adopted values into `rows`."""
        rows, self.offset = self.observed.rows, offset
        self.rows = rows.on(Filled(rows.matrix, self.fills, rows.unscaled(offset[:, None])[:, 0]))


def refill_alone(observed: Observed, k: int) -> tuple[Refilling, float]:
    """Refill rows that are all at hand until their components settle, and give their trace."""
    refilling, rows = Refilling(observed), observed.rows
    n, dim, first = rows.n_rows, rows.dim, rows.total_squares()
    trace, before, missing = first, None, float(observed.shares.mean())
    settled = refill.SETTLED / 10 if is_narrow(dim, k) else refill.SETTLED
    for _ in range(_MOST_OWN_REFILLS if first else 0):
        pairs = refilling.rows.principal_axes(k, tol=1e-3, max_products=6)
        values, vectors = pairs.values, pairs.vectors
        if before is not None and refill.movement(before, values, vectors) < settled:
            break
        if dim > n:
            block = np.linalg.qr(np.random.default_rng(0).standard_normal((dim, _PROBES)))[0]
            probe = noise.Probe(block, refilling.rows.apply(refilling.typed(block)))
            if not (count := noise.count_signal(values, vectors, trace, n, dim, probe)):
                break
            values, vectors = values[:count], vectors[:, :count]
        outside = noise.noise_variance(values, trace, n, dim, missing)
        refilling.adopt(refilling.propose(vectors, Prior.of(values / (n - 1), outside, dim), n))
        axes = np.eye(dim) if is_narrow(dim, k) else vectors
        totals = refilling.totals(axes)
        refilling.center_on(axes @ totals[1:] / n)
        trace, before = first + totals[0] - totals[1:] @ totals[1:] / n, vectors
    return refilling, trace
