"""Sparse PCA on all the products so far.

With the questions Q, the matrix A·Q·(QᵀAQ)⁻¹·QᵀA lies below A and equals it on their span. The
loadings are improved on that matrix, which costs no round, and are the next question. So the true
variance never falls, and few rounds are needed.
"""

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import DeadlineError
from fedpca_common.linalg.eigensolver import RANK_TOLERANCE, descending_eigh
from fedpca_common.steps.sparse import SPARSE, WHOLE
from fedpca_server.steps.products.solve import count_columns, is_whole
from fedpca_server.steps.sparse.loadings import captured, first_guess, improved
from fedpca_server.steps.study import Rounds, Study
from fedpca_server.steps.weighted.stops import end_early, failure, report_oblique

_DENSE_ROUNDS = 4
# Past this many columns for each component, what is left to gain is not worth their memory.
_MOST_STEPS = 30


class _Products:
    """The orthonormal questions so far, their products, and `factor` F with F·Fᵀ below A."""

    def __init__(self, study: Study) -> None:
        self._study, self._last = study, 0
        self._basis = self._images = self.factor = np.empty((study.dim, 0))

    def cover(self, vectors: Array) -> Rounds[str | None]:
        """Ask for what these unit vectors hold outside the questions so far, or say why not."""
        study, summary = self._study, self._study.summary
        for _ in range(2):
            vectors = vectors - self._basis @ (self._basis.T @ vectors)
        values, turn = descending_eigh(vectors.T @ vectors)
        block = vectors @ (turn[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
        if not block.size:
            return None
        if summary.product_columns + block.shape[1] > study.budget:
            return "budget"
        if summary.product_rounds == study.plan.max_rounds:
            return "rounds"
        overlaps = self._images.T @ np.hstack([self._basis[:, self._last :], block])
        question = {"block": block, "overlaps": overlaps}
        reply = yield from study.ask(SPARSE, question, d=study.dim, b=block.shape[1])
        return self._absorb(reply.question["block"], reply.total)

    def cover_all(self) -> Rounds[str | None]:
        total = (yield from self._study.ask(WHOLE, d=self._study.dim)).total
        return self._absorb(np.eye(self._study.dim), total)

    def _absorb(self, block: Array, total: Arrays) -> str | None:
        if total["stop"]:
            return "watch"
        study = self._study
        count_columns(study, block.shape[1])
        self._last = self._basis.shape[1]
        self._basis = np.hstack([self._basis, block])
        product = fixedpoint.decode(total["product"], study.totals.trace)
        self._images = np.hstack([self._images, product])
        values, turn = descending_eigh(self._basis.T @ self._images)
        real = values > (1e-6 if study.totals.single else RANK_TOLERANCE) * values[0]
        self.factor = self._images @ (turn[:, real] / np.sqrt(values[real]))
        return None

    def axes(self) -> Array:
        """F, turned to have orthogonal columns of falling length."""
        return np.asarray(self.factor @ descending_eigh(self.factor.T @ self.factor)[1])


def run(study: Study) -> Rounds[None]:
    plan, products = study.plan, _Products(study)
    k, most = min(plan.k, study.dim), min(plan.sparse, study.dim)
    width = min(k + 2, study.dim)
    block = np.random.default_rng(0).standard_normal((study.dim, width))
    if is_whole(study) and (yield from products.cover_all()):
        raise failure("watch")
    for _ in range(max(1, min(_DENSE_ROUNDS, study.budget // (2 * width), plan.max_rounds // 2))):
        if why := (yield from products.cover(block / np.linalg.norm(block, axis=0))):
            raise failure(why)
        block = products.axes()[:, :width]

    proposed, best = first_guess(products.axes(), k, most, plan.tol), None
    variance, gain = 0.0, 1.0
    for _ in range(_MOST_STEPS):
        try:
            stop: str | DeadlineError | None = yield from products.cover(proposed)
        except DeadlineError as error:
            stop = error
        if stop and best is None:
            raise failure(stop)
        if stop:
            end_early(study, stop, gain)
            break
        best, now = proposed, captured(products.factor, proposed)
        variance, gain = now, 1 - variance / now
        if gain <= plan.tol:
            break
        proposed = improved(products.factor, best, most, plan.tol / 10)
    assert best is not None
    study.components, study.eigenvalues = _in_order(products.factor, best)
    report_oblique(study, "sparse", study.totals.trace - study.eigenvalues.sum())


def _in_order(factor: Array, loadings: Array) -> tuple[Array, Array]:
    """Each next component adds the most variance to the span of those before it."""
    rest, order, added = loadings.copy(), [], []
    while (lengths := np.square(rest).sum(axis=0)).max() > 1e-8:
        gains = np.square(factor.T @ rest).sum(axis=0) / np.maximum(lengths, 1e-8)
        order.append(j := int(np.argmax(np.where(lengths > 1e-8, gains, -1))))
        added.append(gains[j])
        rest -= np.outer(rest[:, j], rest[:, j] @ rest / lengths[j])
    return loadings[:, order], np.array(added)
