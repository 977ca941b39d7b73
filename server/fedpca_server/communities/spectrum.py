"""The leading eigenvectors of the regularised adjacency matrix.

The matrix is Δ^-½·A·Δ^-½, where Δ = D + (r² − 1)·I and r² = Σd²/Σd − 1. The eigenvalues of a
random graph with the same degrees lie within ±1/r. Those beyond are the negative directions of
the Bethe Hessian: positive for groups that link inwards, negative for groups that link across.

Since the noise lies in a known interval, a Chebyshev polynomial that is small there lifts both
kinds out of it, at one sparse product a degree and with no orthogonalisation in between. That
is cheaper than Lanczos, whose basis costs more than the products on a sparse graph. The block
is held as Δ^-½ times the eigenvectors, so that a product scales rows only.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.options import MAX_CELLS
from fedpca_common.simd.elementwise import padded
from fedpca_common.simd.kernels import LANES, aligned_zeros
from fedpca_server.communities.job import even_cuts
from fedpca_server.communities.network import NO_WEIGHTS, Network

#: The most eigenvalues that are counted when the number of communities is not given.
MOST_COUNTED = 124

_SPARE_COLUMNS = 4
_DENSE_NODES = 400
# A bound on the sine of the angle between a computed eigenvector and the true one.
_TOLERANCE = 0.03
# How far a filter may stretch the block before float32 loses its weakest direction.
_MOST_GROWTH = 3e3


@dataclass(frozen=True)
class Spectrum:
    """`values` go by falling magnitude, but a negative one within the threshold comes last."""

    values: Array
    vectors: Array
    threshold: float

    @property
    def outliers(self) -> int:
        return int(np.count_nonzero(np.abs(self.values) > self.threshold))

    @property
    def sure_outliers(self) -> int:
        """Leaves out those that may be noise, whose last eigenvalue strays by about n^(-2/3)."""
        margin = 1 + 2 * len(self.vectors) ** (-2 / 3)
        return int(np.count_nonzero(np.abs(self.values) > margin * self.threshold))


@dataclass(frozen=True)
class _Regularised:
    """The matrix diag(mass)^-½·couplings·diag(mass)^-½, and the edge of its noise."""

    couplings: Array
    mass: Array
    threshold: float


def _regularise(network: Network) -> _Regularised:
    n, degrees = network.n, network.degrees.astype(np.float64)
    if network.weighted:
        # The Bethe Hessian with a coupling t for each edge, scaled so that noise neither grows
        # nor fades along paths. With equal weights, t = 1/r.
        weights = network.weights.astype(np.float64)
        squares = np.square(weights)
        paths = np.square(network.row_sums(squares)).sum() - np.square(squares).sum()
        r = math.sqrt(max(paths / squares.sum() / squares.mean(), 2))
        t = np.minimum(weights / (r * math.sqrt(squares.mean())), 0.9)
        couplings = t / (1 - t * t)
        mass = r * (1 + network.row_sums(t * couplings))
        couplings = couplings.astype(np.float32)
    else:
        r = math.sqrt(max(np.square(degrees).sum() / degrees.sum() - 1, 2))
        couplings, mass = NO_WEIGHTS, degrees + (r * r - 1)
    # The empty diagonal of a complete graph gives it eigenvalues of about -1/2n.
    threshold = math.hypot(math.sqrt(network.variance) / r, 1 / n)
    return _Regularised(couplings, mass, threshold)


def _ranking(values: Array, threshold: float) -> Array:
    return np.argsort(-np.where(values < -threshold, -values, values), kind="stable")


def leading(network: Network, k: int | None, rng: np.random.Generator) -> Spectrum:
    """At least max(k, 2) eigenpairs or, without k, all beyond the threshold."""
    matrix = _regularise(network)
    if network.n <= max(_DENSE_NODES, 3 * padded((k or 0) + _SPARE_COLUMNS)):
        values, vectors = _solve_dense(network, matrix, k)
    else:
        values, vectors = _Filter(network, matrix, rng).solve(k)
    vectors *= np.where(vectors[:: -(-network.n // 4096)].sum(axis=0) < 0, -1, 1).astype("f4")
    return Spectrum(values, vectors, matrix.threshold)


def _solve_dense(network: Network, matrix: _Regularised, k: int | None) -> tuple[Array, Array]:
    dense = np.zeros((network.n, network.n))
    rows = np.repeat(np.arange(network.n), network.degrees)
    dense[rows, network.neighbours] = matrix.couplings if network.weighted else 1
    dense /= np.sqrt(np.outer(matrix.mass, matrix.mass))
    values, vectors = network.job.alone(lambda: np.linalg.eigh(dense))
    count = k or min(int(np.sum(np.abs(values) > matrix.threshold)), MOST_COUNTED)
    order = _ranking(values, matrix.threshold)[: count + 10]
    return values[order], vectors[:, order].astype(np.float32)


class _Filter:
    """Chebyshev-filtered subspace iteration. `_image` is the matrix times `_block`."""

    def __init__(self, network: Network, matrix: _Regularised, rng: np.random.Generator) -> None:
        self._network, self._matrix, self._rng = network, matrix, rng
        self._cuts = even_cuts(network.n, 4096)
        self._root = np.sqrt(matrix.mass)[:, None]
        self._block = self._image = np.ones((network.n, 1), np.float32)

    def solve(self, k: int | None) -> tuple[Array, Array]:
        n, threshold = self._network.n, self._matrix.threshold
        # Products after which a direction that grows by 15% in each has left the noise.
        emergence = math.log(4 * math.sqrt(n)) / math.log(1.15)
        budget = 2 * emergence if len(self._network.neighbours) > 10**6 else 8 * emergence
        widest = min(MOST_COUNTED + _SPARE_COLUMNS, padded(MAX_CELLS // n) - LANES)
        self._widen(padded((k or 0) + _SPARE_COLUMNS))
        low, high, top, steps = -threshold, threshold, 0.7, 0
        while True:
            steps += self._filter(low, high, top)
            values, residuals = self._rotate()
            sizes, width = np.abs(values), len(values)
            found = int(np.count_nonzero(sizes > threshold))
            if k is None and found > width - _SPARE_COLUMNS and width < widest:
                self._widen(min(2 * width, widest))
                steps = 0
                continue
            wanted = max(k or min(found, width - _SPARE_COLUMNS), 2 if k else 1)
            gaps = np.maximum(sizes - high, 0.05 * sizes)
            settled = (residuals <= _TOLERANCE * gaps)[:wanted].all()
            if (settled and (k or steps >= emergence)) or steps >= budget:
                break
            # A spare column can mix both ends of the spectrum, so its Ritz value says too little.
            top, high = sizes.max(), max(threshold, np.hypot(values, residuals).min())
            low = -high
            if found < wanted and steps >= emergence:
                # The rest of the wanted ones lie within the noise, at its upper end.
                high = max(values[-1], 0)
        values = np.copysign(np.hypot(values, residuals), values)
        values[found:] = values[found:].clip(-threshold, threshold)
        values[wanted:] = values[wanted:][_ranking(values[wanted:], threshold)]
        return values, self._block[:, : wanted + _SPARE_COLUMNS] * self._root.astype(np.float32)

    def _widen(self, width: int) -> None:
        known, self._block = self._block, aligned_zeros((self._network.n, width), np.float32)
        self._rng.random(dtype=np.float32, out=self._block)
        self._block -= 0.5
        self._block[:, : known.shape[1]] = known
        self._image = aligned_zeros(self._block.shape, np.float32)
        self._multiply(self._block, self._image)

    def _multiply(
        self, block: Array, out: Array, factor: float = 1.0, own: float = 0.0, kept: float = 0.0
    ) -> None:
        scale = factor / self._matrix.mass
        self._network.multiply(self._matrix.couplings, block, scale, out, float(own), kept)

    def _filter(self, low: float, high: float, top: float) -> int:
        """Damp the eigenvalues from low to high, and return the number of products."""
        centre, radius = float(high + low) / 2, float(high - low) / 2
        growth = math.acosh(max((top + abs(centre)) / radius, 1.1))
        degree = max(int(math.log(2 * _MOST_GROWTH) / growth), 2)
        before, current = self._block, self._image
        if centre:
            current -= centre * before
        current /= radius
        for _ in range(degree - 1):
            self._multiply(current, before, 2 / radius, -2 * centre / radius, -1.0)
            before, current = current, before
        self._block, self._image = current, before
        self._multiply(self._block, self._image)
        return degree

    def _rotate(self) -> tuple[Array, Array]:
        """Turn the block into ranked Ritz vectors, and return their values and residuals."""
        job, width = self._network.job, self._block.shape[1]

        def gram(start: int, stop: int) -> Array:
            both = np.hstack((self._block[start:stop], self._image[start:stop]), dtype=np.float64)
            both *= self._root[start:stop]
            return both.T @ both

        def ritz() -> tuple[Array, Array, Array]:
            norms = np.sqrt(grams.diagonal()[:width])
            spread, axes = np.linalg.eigh(grams[:width, :width] / np.outer(norms, norms))
            white = axes / np.sqrt(np.maximum(spread, 1e-10)) / norms[:, None]
            values, axes = np.linalg.eigh(white.T @ grams[:width, width:] @ white)
            order = _ranking(values, self._matrix.threshold)
            rotation = white @ axes[:, order]
            squares = (rotation * (grams[width:, width:] @ rotation)).sum(axis=0)
            return values[order], squares, rotation.astype(np.float32)

        def turn(start: int, stop: int) -> None:
            for block in (self._block, self._image):
                block[start:stop] = block[start:stop] @ rotation

        grams = np.sum(job.map(gram, self._cuts, blas=True), axis=0)
        values, squares, rotation = job.alone(ritz)
        job.map(turn, self._cuts, blas=True)
        return values, np.sqrt(np.maximum(squares - values * values, 0))
