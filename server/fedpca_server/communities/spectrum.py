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
from fedpca_server.communities.fit import fill_empty
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.network import LARGE, NARROW, NO_WEIGHTS, Network
from fedpca_server.communities.pieces import even_cuts, map_pieces

#: The most eigenvalues that are counted when the number of communities is not given.
MOST_COUNTED = 124

_SPARE_COLUMNS = 4
_DENSE_NODES = 400
# A bound on the sine of the angle between a computed eigenvector and the true one. It is
# doubled for a large graph.
_TOLERANCE = 0.03
# How far a filter may stretch the block before float32 loses its weakest direction.
_MOST_GROWTH = 3e3


@dataclass(frozen=True)
class Spectrum:
    """`values` go by falling magnitude, but a negative one within the threshold comes last.

    Only the first `converged` are eigenvalues. The rest are estimates that steer the search.
    `is_full` says that there are more beyond the threshold than were looked for.
    """

    values: Array
    vectors: Array
    threshold: float
    converged: int
    is_full: bool

    @property
    def outliers(self) -> int:
        return int(np.count_nonzero(np.abs(self.values) > self.threshold))

    @property
    def straying(self) -> float:
        """By which share the last eigenvalue of the noise may pass the threshold."""
        return float(2 * len(self.vectors) ** (-2 / 3))

    @property
    def sure_outliers(self) -> int:
        """Leaves out those that may be noise."""
        margin = 1 + self.straying
        return int(np.count_nonzero(np.abs(self.values) > margin * self.threshold))

    @property
    def trails(self) -> bool:
        """Whether the outliers trail into the noise. Under a block model a gap follows them."""
        if self.is_full or self.outliers < 3 or self.sure_outliers < 2:
            return self.is_full
        before, last = np.abs(self.values[self.outliers - 2 : self.outliers]) / self.threshold
        return bool(last - 1 <= max(before - last, 3 / math.sqrt(len(self.vectors))))

    def cluster(self, k: int, rng: np.random.Generator, inwards: bool = False) -> Array:
        """k-means on the directions of the rows, whose lengths follow the degrees."""
        rows = self.vectors[:, :k]
        if inwards:
            rows = self.vectors[:, np.argsort(-self.values[: self.vectors.shape[1]])[:k]]
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        # Rows that are only rounding noise, as in small components, stay at the origin.
        points = np.ascontiguousarray(rows / (lengths + 0.01 * lengths.mean())[:, None])
        return fill_empty(kmeans(points, k, rng), lengths, k)


@dataclass(frozen=True)
class _Regularised:
    """The matrix diag(mass)^-½·couplings·diag(mass)^-½, and the edge of its noise.

    With `inwards`, negative eigenvalues do not count. In a two-mode graph they mirror the others.
    """

    couplings: Array
    mass: Array
    threshold: float
    inwards: bool

    def ranking(self, values: Array) -> Array:
        across = (values < -self.threshold) & (not self.inwards)
        return np.argsort(-np.where(across, -values, values), kind="stable")

    def counted(self, values: Array) -> Array:
        return values.clip(min=-self.threshold) if self.inwards else values


def _branching(strengths: Array, squares: Array, sides: Array | None) -> float:
    """How many edges lead on from the end of one. Paths take the two modes in turn."""
    modes = [slice(None)] if sides is None else [sides, ~sides]
    onward = [(strengths[at] ** 2 - squares[at]).sum() / strengths[at].sum() for at in modes]
    return float(np.prod(np.maximum(onward, 0)) ** (1 / len(modes)))


def _regularise(network: Network, sides: Array | None) -> _Regularised:
    n, degrees = network.n, network.degrees.astype(np.float64)
    if network.weighted:
        # The Bethe Hessian with a coupling t for each edge, scaled so that noise neither grows
        # nor fades along paths. With equal weights, t = 1/r.
        weights = network.weights.astype(np.float64)
        squares = np.square(weights)
        paths = _branching(network.row_sums(squares), network.row_sums(squares**2), sides)
        r = math.sqrt(max(paths / squares.mean(), 2))
        t = np.minimum(weights / (r * math.sqrt(squares.mean())), 0.9)
        couplings = t / (1 - t * t)
        mass = r * (1 + network.row_sums(t * couplings))
        couplings = couplings.astype(np.float32)
    else:
        r = math.sqrt(max(_branching(degrees, degrees, sides), 2))
        couplings, mass = NO_WEIGHTS, degrees + (r * r - 1)
    # The empty diagonal moves the eigenvalues of a complete graph down by about 1/2n.
    threshold = math.hypot(math.sqrt(network.variance) / r, 1 / n) + (1 - network.variance) / 2 / n
    return _Regularised(couplings, mass, threshold, sides is not None)


def leading(
    network: Network,
    k: int | None,
    rng: np.random.Generator,
    sides: Array | None = None,
    wide: bool = False,
    glance: bool = False,
) -> Spectrum:
    """At least max(k, 2) eigenpairs. Without k, a dozen or, if `wide`, all beyond the threshold.

    With `glance` and no k, the search ends as soon as it is clear that there are more.
    """
    matrix = _regularise(network, sides)
    if network.n <= max(_DENSE_NODES, 3 * padded((k or 0) + _SPARE_COLUMNS)):
        spectrum = _solve_dense(network, matrix, k)
    else:
        spectrum = _Filter(network, matrix, rng).solve(k, wide, glance)
    vectors = spectrum.vectors
    vectors *= np.where(vectors[:: -(-network.n // 4096)].sum(axis=0) < 0, -1, 1).astype("f4")
    return spectrum


def _solve_dense(network: Network, matrix: _Regularised, k: int | None) -> Spectrum:
    dense = np.zeros((network.n, network.n))
    rows = np.repeat(np.arange(network.n), network.degrees)
    dense[rows, network.neighbours] = matrix.couplings if network.weighted else 1
    dense /= np.sqrt(np.outer(matrix.mass, matrix.mass))
    values, vectors = np.linalg.eigh(dense)
    found = int(np.sum(np.abs(matrix.counted(values)) > matrix.threshold))
    order = matrix.ranking(values)[: (k or min(found, MOST_COUNTED)) + 10]
    values, shown = values[order], matrix.counted(values[order])
    converged = int(np.count_nonzero(shown == values))
    vectors = vectors[:, order].astype(np.float32)
    return Spectrum(shown, vectors, matrix.threshold, converged, found > len(order))


class _Filter:
    """Chebyshev-filtered subspace iteration. `_image` is the matrix times `_block`."""

    def __init__(self, network: Network, matrix: _Regularised, rng: np.random.Generator) -> None:
        self._network, self._matrix, self._rng = network, matrix, rng
        self._cuts = even_cuts(network.n, 4096)
        self._root = np.sqrt(matrix.mass)[:, None]
        self._block = self._image = np.ones((network.n, 1), np.float32)

    def solve(self, k: int | None, wide: bool, glance: bool) -> Spectrum:
        matrix, n = self._matrix, self._network.n
        threshold, copies = matrix.threshold, 1 + matrix.inwards
        # Products after which a direction that grows by 15% in each has left the noise.
        emergence = math.log(4 * math.sqrt(n)) / math.log(1.15)
        budget = 2 * emergence if len(self._network.neighbours) > 10**6 else 8 * emergence
        widest = min(MOST_COUNTED + _SPARE_COLUMNS, padded(MAX_CELLS // n) - LANES) if wide else 0
        narrow = k == 2 and not matrix.inwards and len(self._network.neighbours) > 2 * LARGE
        width, spare = padded(copies * (k or 0) + _SPARE_COLUMNS) << wide, _SPARE_COLUMNS
        width, spare = (NARROW, 1) if narrow else (min(width, n // LANES * LANES), spare)
        self._widen(width)
        low, high, top, steps, needed = -threshold, threshold, 0.7, 0, math.inf
        tolerance = _TOLERANCE * (2 if len(self._network.neighbours) > 2 * LARGE else 1)
        while True:
            steps += self._filter(low, high, top, needed)
            values, residuals = self._rotate()
            sizes, width = np.abs(values), len(values)
            is_full = np.count_nonzero(sizes > threshold) > width - spare
            if k is None and is_full and width < widest:
                self._widen(min(2 * width, widest))
                steps = 0
                continue
            found = int(np.count_nonzero(np.abs(matrix.counted(values)) > threshold))
            wanted = max(k or min(found, (width - spare) // copies), 2 if k else 1)
            excess = residuals / (tolerance * np.maximum(sizes - high, 0.05 * sizes) + 1e-30)
            settled = excess <= 1
            if settled[:wanted].all() and (k or steps >= emergence or is_full):
                break
            # With a block full of outliers, the spectrum is neither the start nor the count.
            spare_effort = is_full and k is None and not wide
            if steps >= (
                budget if not spare_effort else 0 if glance and settled[0] else budget / 4
            ):
                break
            # A spare column can mix both ends of the spectrum, so its Ritz value says too little.
            top, high = sizes.max(), max(threshold, np.hypot(values, residuals).min())
            low = -high
            needed = math.inf
            if k and sizes[wanted - 1] > 1.02 * high:
                needed = math.log(2.5 * excess[:wanted].max()) / math.acosh(
                    sizes[wanted - 1] / high
                )
            if settled[0]:
                # The other columns hold little of the first vector now, so it may grow further.
                top = max(sizes[1:].max(), high * math.cosh(0.6 * math.acosh(max(top / high, 1))))
            if found < wanted and steps >= emergence:
                # The rest of the wanted ones lie within the noise, at its upper end.
                high = np.hypot(values, residuals).min() if matrix.inwards else max(values[-1], 0)
                low = -high if matrix.inwards else low
        converged = int(np.append(settled & (matrix.counted(values) == values), False).argmin())
        values[converged:] = np.copysign(np.hypot(values, residuals), values)[converged:]
        values[found:] = np.where(
            np.arange(found, width) < converged,
            values[found:],
            values[found:].clip(-threshold, threshold),
        )
        vectors = self._block[:, : wanted + _SPARE_COLUMNS] * self._root.astype(np.float32)
        return Spectrum(values, vectors, threshold, converged, bool(is_full))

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

    def _filter(self, low: float, high: float, top: float, needed: float) -> int:
        """Damp the eigenvalues from low to high, and return the number of products."""
        centre, radius = float(high + low) / 2, float(high - low) / 2
        growth = math.acosh(max((top + abs(centre)) / radius, 1.1))
        degree = max(int(min(math.log(2 * _MOST_GROWTH) / growth, needed + 1)), 2)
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
        width = self._block.shape[1]

        def gram(start: int, stop: int) -> Array:
            both = np.hstack((self._block[start:stop], self._image[start:stop]), dtype=np.float64)
            both *= self._root[start:stop]
            return both.T @ both

        def ritz() -> tuple[Array, Array, Array]:
            norms = np.sqrt(grams.diagonal()[:width])
            spread, axes = np.linalg.eigh(grams[:width, :width] / np.outer(norms, norms))
            white = axes / np.sqrt(np.maximum(spread, 1e-10)) / norms[:, None]
            values, axes = np.linalg.eigh(white.T @ grams[:width, width:] @ white)
            order = self._matrix.ranking(values)
            rotation = white @ axes[:, order]
            squares = (rotation * (grams[width:, width:] @ rotation)).sum(axis=0)
            return values[order], squares, rotation.astype(np.float32)

        def turn(start: int, stop: int) -> None:
            for block in (self._block, self._image):
                block[start:stop] = block[start:stop] @ rotation

        grams = np.sum(map_pieces(gram, self._cuts), axis=0)
        values, squares, rotation = ritz()
        map_pieces(turn, self._cuts)
        return values, np.sqrt(np.maximum(squares - values * values, 0))
