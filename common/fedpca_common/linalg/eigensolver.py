"""The one block eigensolver: thick-restart Davidson, with a direct path for narrow input.

It keeps the blocks V that were multiplied, their products W = A·V, and the small matrices VᵀV and
VᵀW. Each new block is made of the residuals of the leading Ritz pairs that have not converged. So
a block may be narrower than K, which takes more products but far fewer columns in all, and it may
be rounded on its way, since the solver keeps what was really multiplied. When V is full it shrinks
to its best Ritz vectors, so memory is bounded.

`Davidson` does no products itself. A site feeds it from its own operator through `solve`, and the
coordinator feeds it masked sums, one network round each.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import Array
from fedpca_common.linalg import tall
from fedpca_common.linalg.operator import Operator

# Components below this share of the first eigenvalue are rounding noise.
RANK_TOLERANCE = 1e-12

_BASIS_BYTES = 3 * 2**25
_MOST_COLUMNS = 384
# With residuals below this, no wanted pair is still to emerge.
_NEARLY = 0.02


@dataclass(frozen=True)
class Eigenpairs:
    """Eigenvalues in falling order, with unit vectors as columns and their residual norms.

    There are fewer than were asked for where the rank is lower. `beyond` bounds the next
    eigenvalue: it is the next Ritz value plus its residual. `precision` is the element type in
    which the products were taken.
    """

    values: Array
    vectors: Array
    residuals: Array
    beyond: float
    products: int
    converged: bool = True
    precision: DTypeLike = np.float64


def block_width(k: int) -> int:
    """At least k + 6 columns, in the multiples that vector units like."""
    return max(16, -(-(k + 6) // 8) * 8)


def narrow_limit(k: int) -> int:
    """Up to this dimension, forming the whole matrix is cheaper than iterating."""
    return max(256, 4 * block_width(k))


def is_narrow(dim: int, k: int) -> bool:
    return dim <= narrow_limit(k)


def _needs_double(values: Array, k: int, tol: float) -> bool:
    """float32 noise is about 1e-7·θ_1, and must stay below tol·θ_k."""
    return bool(values[0] > min(1e3, 1e7 * tol) * values[:k][-1])


def _rank(values: Array, k: int) -> int:
    return int(np.count_nonzero(values[:k] > max(RANK_TOLERANCE * values[0], 0.0)))


def descending_eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix.astype(np.float64, copy=False), UPLO="U")
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def solve_dense(matrix: Array, k: int) -> Eigenpairs:
    values, vectors = descending_eigh(matrix)
    rank = _rank(values, k)
    beyond = max(float(values[rank]), 0.0) if rank < len(values) else 0.0
    return Eigenpairs(values[:rank], vectors[:, :rank], np.zeros(rank), beyond, products=1)


def orthonormalize(block: Array, rng: np.random.Generator, against: Array | None = None) -> Array:
    """Orthonormal columns that span `block`, outside the columns of `against`.

    `block` must lie outside those already, up to rounding. Each pass rotates by the
    eigenvectors of the Gram matrix and rescales, which keeps the span to working precision however
    the columns are graded, and is several times faster than Householder QR. Random columns replace
    those that vanish, so the width never shrinks.
    """
    dtype = block.dtype
    for attempt in range(20):
        if attempt and against is not None:
            tall.project_off(block, against)
        values, rotation = descending_eigh(tall.gram(block))
        if values[-1] > 1e-6 * values[0] and (not attempt or values[-1] > 0.25):
            block = tall.times(block, rotation / np.sqrt(values))
            if attempt or (against is None and values[-1] > 1e-2 * values[0]):
                return block
            continue
        exact = block @ rotation
        norms = np.sqrt(np.einsum("ij,ij->j", exact, exact))
        dead = norms <= np.finfo(dtype).eps * (1.0 if attempt else norms[0])
        exact[:, dead] = rng.standard_normal((len(exact), int(dead.sum())))
        norms[dead] = np.sqrt(len(exact))
        block = (exact / norms).astype(dtype, copy=False)
    raise FloatingPointError("the block cannot be made orthonormal")


class Davidson:
    """Finds the top k eigenpairs of an operator, with blocks of at most `width` columns.

    Until `converged`, call `absorb(block, A·block)` with the current `block`, or with its first
    columns. Converged means that each residual is at most `tol` times its eigenvalue.
    """

    def __init__(
        self,
        dim: int,
        k: int,
        tol: float,
        *,
        width: int = 0,
        single: bool = False,
        guess: Array | None = None,
        most: int = _MOST_COLUMNS,
    ) -> None:
        self._dim, self._k, self._tol, self._most = dim, k, tol, min(most, _MOST_COLUMNS)
        self._width = min(width or block_width(k), dim)
        self._rng = np.random.default_rng(0)
        self._earlier: Eigenpairs | None = None
        #: Set this to get blocks twice as wide, which take fewer products but more columns.
        self.hurried = False
        #: Set this to spend no column on pairs that are not wanted.
        self.sparing = False
        self.products = 0
        self.converged = False
        self.residual = 0.0
        dtype = np.dtype("f4" if single and tol >= 1e-5 else "f8")
        start = self._random(self._width, dtype)
        if guess is not None:
            # A guess that is an invariant subspace, but not the top one, would look converged
            # at once. Noise that takes as long to die as a hidden direction takes to emerge
            # rules that out.
            noise = max(0.1, 100 * tol * np.sqrt(dim))
            start[:, : guess.shape[1]] += guess * (np.sqrt(dim / 12) / noise)
        self._begin(start)
        self.blind = guess is None

    def _random(self, count: int, dtype: np.dtype[np.floating]) -> Array:
        columns = self._rng.random((count, self._dim), np.float32).T.astype(dtype, copy=False)
        columns -= 0.5
        return columns

    def _begin(self, start: Array) -> None:
        affordable = _BASIS_BYTES // (2 * self._dim * start.itemsize)
        least = 2 * (self._k + self._width) + 3 * self._width
        capacity = min(
            max(least, min(affordable, 16 * block_width(self._k), self._most)), self._dim
        )
        # Each column of V lies beside its product, so that one pass over memory serves both.
        self._both = np.empty((self._dim, 2 * capacity), start.dtype, "F")
        self._basis, self._images = self._both[:, ::2], self._both[:, 1::2]
        self._gram, self._small = np.zeros((2, capacity, capacity))
        self._size = self._steps = self.settled = self._kept = self._last = 0
        self.values = self._residuals = np.empty(0)
        self.blind = False
        self.block = orthonormalize(start, self._rng).astype(start.dtype, copy=False)

    def absorb(self, block: Array, product: Array) -> None:
        """Take in one product. `block` may differ from the proposed one by rounding."""
        k, dtype = self._k, self._basis.dtype
        self._extend(block, product)
        width = min(2 * self._width, block_width(k)) if self.hurried else self._width
        values, count = self.values, min(self._size, k + width)
        size, first, rank = self._size, self._unit, _rank(values, count)
        ritz = self._ritz[:, :count] / first
        mixture = np.stack([-ritz * values[:count], ritz], axis=1).reshape(2 * size, count)
        residuals = tall.times(self._both[:, : 2 * size], mixture)
        norms = self._residuals = tall.column_norms(residuals) * first

        # Rounding sets a floor under the residuals, and a component that is noise need not settle.
        allowed = np.maximum(self._tol * values[:count], 1e-14 * first)
        allowed[rank:] = RANK_TOLERANCE * first
        unsettled = np.flatnonzero(norms > allowed) if size < self._dim else np.empty(0, int)
        before, self.residual = self.residual, float(np.max((norms / allowed)[:k])) * self._tol
        self.settled = int(min(*unsettled[:1], k, rank)) if self._steps > 1 else 0
        done = size == self._dim or (self._steps > 1 and size > k and not (unsettled < k).any())

        # Ritz value k is far too low until the basis has grown past it.
        known = done or size > 3 * max(k + 6, self._width)
        if dtype == np.float32 and known and _needs_double(values, k, self._tol):
            self._begin(self._sharpened().astype(np.float64))
        elif done and self._before_tie(self.settled) < self.settled:
            # A block cannot show more copies of an eigenvalue than it has columns.
            self._earlier, self._width = self.result(), min(2 * self._width, block_width(k))
            self._begin(self._random(self._width, dtype))
        elif done:
            self.converged, self.settled = True, min(k, rank)
        else:
            # Pairs that are not wanted speed up the others only while those are slow.
            swift = self.residual < min(before / 5, _NEARLY)
            if (self.sparing or swift) and (unsettled < k).any():
                unsettled = unsettled[unsettled < k]
            self._propose(residuals, unsettled[: min(width, self._dim - size)])

    @property
    def _unit(self) -> float:
        """Long vectors are divided by this, so that their squares fit float32."""
        return float(self.values[0]) if self.values[0] > 0 else 1.0

    def _extend(self, block: Array, product: Array) -> None:
        start, stop = self._size, self._size + block.shape[1]
        self._basis[:, start:stop], self._images[:, start:stop] = block, product
        self._last = start
        self._size, self.products, self._steps = stop, self.products + 1, self._steps + 1
        both = tall.overlaps(self._basis[:, :stop], self._both[:, 2 * start : 2 * stop])
        self._gram[:stop, start:stop], self._small[:stop, start:stop] = both[:, ::2], both[:, 1::2]
        gram, upper = self._gram[:stop, :stop], np.triu(self._small[:stop, :stop])
        # Blocks in float64 that nobody has rounded are orthonormal as they are.
        if np.abs(np.triu(gram) - np.eye(stop)).max() < 1e-14:
            self.values, self._ritz = descending_eigh(upper)
            return
        whiten = np.linalg.inv(np.linalg.cholesky(gram.T)).T
        self.values, ritz = descending_eigh(whiten.T @ (upper + np.triu(upper, 1).T) @ whiten)
        self._ritz = whiten @ ritz

    def _propose(self, residuals: Array, chosen: Array) -> None:
        size, dtype, norms = self._size, self._basis.dtype, self._residuals
        if chosen.size:
            block = residuals.T[chosen].T
            block *= (self._unit / norms[chosen]).astype(dtype)
            # Residuals lie outside the basis, unless rounding is a large part of them.
            weakest = np.sqrt(max(np.linalg.eigvalsh(tall.gram(block))[0], 0)) * norms[chosen].min()
            clean = weakest > 50 * np.finfo(dtype).eps * self.values[0] and self._dim > 100 * size
        else:
            block, clean = self._random(min(self._width, self._dim - size), dtype), False
        if not clean:
            tall.project_off(block, self._basis[:, :size])
        self.block = orthonormalize(block, self._rng, None if clean else self._basis[:, :size])
        if size + block.shape[1] > len(self._gram):
            self._restart()

    def _sharpened(self) -> Array:
        """A start block that holds the leading Ritz vectors, however narrow it is."""
        count = min(self._size, max(self._k, self._width))
        mixture = self._rng.standard_normal((count, self._width))
        return tall.times(self._basis[:, : self._size], self._ritz[:, :count] @ mixture)

    def _before_tie(self, count: int) -> int:
        """How many of these pairs come before any that a further tied one could displace."""
        width, values = self._width, self.values[:count]
        if width <= len(values) and self._size < self._dim:
            tied = values[width - 1 :] >= (1 - 5 * self._tol) * values[: len(values) - width + 1]
            for last in np.flatnonzero(tied) + width:
                if last == len(values) or not tied[last - width + 1]:
                    return int(last)
        return count

    def is_crowded(self, gap: float) -> bool:
        """Whether value k is under `gap` times the block's last. It takes three steps to tell."""
        return self._steps >= 3 and self.values[self._k - 1] < gap * self.values[self._width - 1]

    def overlaps(self, block: Array) -> Array:
        """VᵀA·[the last block, `block`], for the blocks V since the basis last shrank."""
        rows = slice(self._kept, self._size)
        ahead = tall.overlaps(self._images[:, rows], block)
        last = self._small[rows, self._last : self._size]
        return np.hstack([last, ahead])

    def forecast(self, trace: float) -> tuple[float, float]:
        """A likely bound on the length of the next products, and the error that they may have."""
        if self._steps == 0:
            norm = trace * (min(1.0, 6 / np.sqrt(self._dim)) if self.blind else 1.0)
        else:
            recent = self._images[:, max(self._size - 2 * self._width, 0) : self._size]
            norm = trace * float(tall.column_norms(recent / trace).max())
            norm = min(trace, 2 * norm * (np.sqrt(self._dim) if self._steps == 1 else 1)) or trace
        # A Ritz value never exceeds the eigenvalue, so this errs towards precision.
        allowed = self._tol * self.values[self._k - 1 :][:1].sum() / 4
        return norm, max(allowed, norm * float(np.finfo(self._basis.dtype).eps) / 16)

    def _restart(self) -> None:
        keep = (len(self._gram) - self._width) // 2
        for columns in (self._basis, self._images):
            tall.times(columns[:, : self._size], self._ritz[:, :keep], out=columns[:, :keep])
        self._gram[:keep, :keep], self._small[:keep, :keep] = (
            np.eye(keep),
            np.diag(self.values[:keep]),
        )
        self._size, self._kept, self._last, self._ritz = keep, keep, keep, np.eye(keep)

    def _within(self, angle: float) -> int:
        """How many leading pairs are this near the truth by Davis and Kahan, given the next one."""
        values, norms = self.values[: len(self._residuals)], self._residuals
        for count in range(min(self._k, len(norms) - 1), 0, -1) if self._steps > 2 else ():
            gaps = values[:count] - values[count] - norms[count]
            if gaps[-1] > 0 and np.linalg.norm(norms[:count] / gaps) <= angle:
                return count
        return 0

    def result(self, *, angle: float = 0.0) -> Eigenpairs:
        """The leading pairs that have converged, or are within this sin θ. With 1, the best k."""
        count = self._before_tie(max(self.settled, self._within(angle) if angle else 0))
        if angle >= 1 and self._size:
            count = _rank(self.values, self._k)
        if self._earlier and len(self._earlier.values) > count:
            return self._earlier
        vectors, beyond = np.empty((self._dim, 0)), self.values[count : count + 1]
        if count:
            vectors = tall.times(self._basis[:, : self._size], self._ritz[:, :count])
        return Eigenpairs(
            self.values[:count],
            polish(vectors.astype(np.float64, copy=False)),
            self._residuals[:count],
            max(float(beyond.sum() + self._residuals[count : count + 1].sum()), 0.0),
            self.products,
            self.converged,
            self._basis.dtype,
        )


def polish(vectors: Array) -> Array:
    """Make nearly orthonormal columns orthonormal in place, each against those before it."""
    return tall.times(vectors, np.linalg.inv(np.linalg.cholesky(tall.gram(vectors))).T, vectors)


def solve(
    operator: Operator,
    k: int,
    *,
    tol: float = 1e-4,
    width: int = 0,
    max_products: int = 1_000,
    least_gap: float = 0.0,
) -> Eigenpairs:
    """The top k eigenpairs of an operator at hand. The caller checks `converged`.

    It gives up early where eigenvalue k is not `least_gap` times those that follow it.
    """
    if is_narrow(operator.dim, k):
        if operator.single and tol >= 1e-5:
            pairs = solve_dense(operator.dense(np.float32), k)
            if len(pairs.values) == k and not _needs_double(pairs.values, k, tol):
                return replace(pairs, precision=np.float32)
        return solve_dense(operator.dense(np.float64), k)
    if operator.thrifty and not (width or least_gap):
        width = max(8, block_width(k) // 24 * 8)
    # With short vectors, the small eigenproblem of a large basis would be most of the work.
    most = 2 * math.isqrt(operator.dim)
    solver = Davidson(operator.dim, k, tol, single=operator.single, width=width, most=most)
    while not solver.converged and solver.products < max_products:
        solver.absorb(solver.block, operator.apply(solver.block))
        if least_gap and solver.is_crowded(least_gap):
            break
    return solver.result(angle=1)
