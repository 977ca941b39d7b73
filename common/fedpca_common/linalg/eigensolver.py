"""The one block eigensolver: thick-restart block Lanczos, with a direct path for narrow input.

It keeps an orthonormal basis Q and the small matrix H = QᵀAQ, with A·Q = Q·H + W·Eᵀ, where W
is the part of the latest product outside Q, and E picks the latest block. The residual of a Ritz
vector Q·s is thus ‖W·Eᵀs‖, which costs no product. When Q is full it shrinks to its best Ritz
vectors, so memory is bounded.

`Lanczos` does no products itself. A site feeds it from its own operator through `solve`, and the
coordinator feeds it masked sums, one network round each.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import Array
from fedpca_common.linalg import tall
from fedpca_common.linalg.operator import Operator

# Components below this share of the first eigenvalue are rounding noise.
RANK_TOLERANCE = 1e-12

_BASIS_BYTES = 2**28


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
    """Orthonormal columns that span `block`, outside the rows of `against`.

    `block` must lie outside those rows already, up to rounding. Each pass rotates by the
    eigenvectors of the Gram matrix and rescales, which keeps the span to working precision however
    the columns are graded, and is several times faster than Householder QR. Random columns replace
    those that vanish, so the width never shrinks.
    """
    dtype = block.dtype
    for attempt in range(20):
        if attempt and against is not None:
            tall.project_off(block, against, out=block)
        values, rotation = descending_eigh(tall.gram(block))
        if values[-1] > 1e-6 * values[0] and (not attempt or values[-1] > 0.25):
            block = tall.times(block, rotation / np.sqrt(values))
            if attempt:
                return block
            continue
        exact = block @ rotation
        norms = np.sqrt(np.einsum("ij,ij->j", exact, exact))
        dead = norms <= np.finfo(dtype).eps * (1.0 if attempt else norms[0])
        exact[:, dead] = rng.standard_normal((len(exact), int(dead.sum())))
        norms[dead] = np.sqrt(len(exact))
        block = (exact / norms).astype(dtype, copy=False)
    raise FloatingPointError("the block cannot be made orthonormal")


class Lanczos:
    """Finds the top k eigenpairs of an operator that is not narrow.

    Until `converged`, call `absorb(block, A·block)` with the current `block`. Converged means
    that each residual is at most `tol` times its eigenvalue.
    """

    def __init__(
        self,
        dim: int,
        k: int,
        tol: float,
        *,
        single: bool = False,
        guess: Array | None = None,
        width: int = 0,
    ) -> None:
        self._dim, self._k, self._tol = dim, k, tol
        self._width = width or block_width(k)
        self._rng = np.random.default_rng(0)
        self.products = 0
        self.converged = False
        self.residual = 0.0
        dtype: np.dtype[np.floating] = np.dtype("f4" if single and tol >= 1e-5 else "f8")
        start = self._rng.random((dim, self._width), np.float32).astype(dtype, copy=False)
        start -= 0.5
        if guess is not None:
            # A guess that is an invariant subspace, but not the top one, would look converged
            # at once. Noise that takes as long to die as a hidden direction takes to emerge
            # rules that out.
            noise = max(0.1, 100 * tol * np.sqrt(dim))
            start[:, : guess.shape[1]] += guess * (np.sqrt(dim / 12) / noise)
        self._begin(start, dtype)

    def _begin(self, start: Array, dtype: np.dtype[np.floating]) -> None:
        width = self._width
        affordable = _BASIS_BYTES // (self._dim * dtype.itemsize)
        capacity = max(5 * width, min(affordable, 16 * max(width, 4), 384))
        capacity = min(capacity, self._dim - width)
        self._basis = np.empty((capacity, self._dim), dtype)
        self._small = np.zeros((capacity, capacity))
        self._size = 0
        self._steps = 0
        # The next product lies outside the basis before this row, as in any Lanczos recurrence.
        self._coupled = 0
        self.block = orthonormalize(start, self._rng).astype(dtype, copy=False)

    def absorb(self, block: Array, product: Array) -> None:
        """Take in one product. `block` may differ from the proposed one by rounding."""
        k, dtype = self._k, self._basis.dtype
        start, stop = self._size, self._size + self._width
        tall.transpose(block, out=self._basis[start:stop])
        self._size = stop
        self.products += 1
        self._steps += 1

        basis = self._basis[:stop]
        outside = np.empty(product.shape, dtype)
        self._small[self._coupled : stop, start:stop] = tall.project_off(
            product.astype(dtype, copy=False), basis[self._coupled :], out=outside
        )
        self._coupled = start
        values, ritz = descending_eigh(self._small[:stop, :stop])
        self._values, self._ritz = values, ritz
        self._residuals = np.sqrt(np.diag(tall.gram(outside, ritz[start:stop, : k + 1])))

        # Rounding sets a floor under the residuals, and a component that is noise need not settle.
        first = max(values[0], np.finfo(np.float64).tiny)
        allowed = np.maximum(self._tol * values[:k], 1e-14 * first)
        allowed[_rank(values, k) :] = RANK_TOLERANCE * first
        self.residual = float(np.max(self._residuals[:k] / allowed)) * self._tol
        settled = self.residual <= self._tol and self._steps > 1

        if dtype == np.float32 and (settled or self._steps > 3):  # noqa: SIM102
            if _needs_double(values, k, self._tol):
                self._begin(self._vectors(self._width), np.dtype(np.float64))
                return
        self.converged = settled
        if not settled:
            self.block = orthonormalize(outside, self._rng, basis)
            if stop + self._width > len(self._basis):
                self._restart()

    def is_crowded(self, gap: float) -> bool:
        """Whether value k is under `gap` times the block's last. It takes three steps to tell."""
        return self._steps >= 3 and self._values[self._k - 1] < gap * self._values[self._width - 1]

    def _vectors(self, count: int) -> Array:
        vectors = tall.times(self._basis[: self._size].T, self._ritz[:, :count])
        return vectors.astype(np.float64, copy=False)

    def _restart(self) -> None:
        keep = len(self._basis) // 2
        tall.times(self._basis[: self._size].T, self._ritz[:, :keep], out=self._basis[:keep].T)
        self._small[:] = 0
        self._small[:keep, :keep] = np.diag(self._values[:keep])
        self._size, self._coupled, self._ritz = keep, 0, np.eye(keep)

    def result(self) -> Eigenpairs:
        """The best pairs so far. There are none just after a change of precision."""
        rank = _rank(self._values, self._k) if self._size else 0
        vectors = self._vectors(rank) if rank else np.empty((self._dim, 0))
        return Eigenpairs(
            self._values[:rank],
            polish(vectors),
            self._residuals[:rank],
            max(float(self._values[rank] + self._residuals[rank]), 0.0),
            self.products,
            self.converged,
            self._basis.dtype,
        )


def polish(vectors: Array) -> Array:
    """Make nearly orthonormal columns orthonormal, each against those before it."""
    return tall.times(vectors, np.linalg.inv(np.linalg.cholesky(tall.gram(vectors))).T)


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
    solver = Lanczos(operator.dim, k, tol, single=operator.single, width=width)
    while not solver.converged and solver.products < max_products:
        solver.absorb(solver.block, operator.apply(solver.block))
        if least_gap and solver.is_crowded(least_gap):
            break
    return solver.result()
