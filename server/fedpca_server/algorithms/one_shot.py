"""One-shot PCA: the projection average of the sites' bases, readable or masked."""

from collections.abc import Iterator

import numpy as np

from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError, StudyFailedError
from fedpca_common.linalg import averaging
from fedpca_common.linalg.averaging import AVERAGE_TOLERANCE, Average
from fedpca_common.linalg.eigensolver import Lanczos, orthonormalize, solve
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.parcel import Spec
from fedpca_server.algorithms.asking import Asker, Found, Steps, check_counts


def one_shot(asker: Asker, dim: int) -> Steps[Found]:
    n_rows, average, order = yield from (_masked if asker.plan.encrypt else _readable)(asker, dim)
    components = average.in_order(order)
    # A feature that no basis holds has loading 0, not the solver's rounding noise.
    components[np.abs(components).max(axis=1, initial=0) < 1e-10] = 0
    return Found(components, n_rows, average.agreement(components))


def _check_basis(answer: Arrays) -> None:
    basis = take(answer, "basis", "f", None, None)
    rank = int(np.count_nonzero(basis.any(axis=0)))
    if not is_orthonormal(basis[:, :rank]):
        raise ProtocolError("The basis is not orthonormal.")
    if not max(rank, 1) <= int(answer["rows"]) < 2**40:
        raise ProtocolError("The row count does not fit the basis.")


def _readable(asker: Asker, dim: int) -> Steps[tuple[int, Average, Array]]:
    plan = asker.plan
    layout = {"basis": Spec("f8", (dim, plan.k)), "rows": Spec("i8")}
    reply = yield from asker.gather(rounds.BASIS, layout, _check_basis)
    n_rows = sum(int(reply.answer_of(site)["rows"]) for site in plan.sites)

    def terms() -> Iterator[tuple[float, Array]]:
        for answer in map(reply.answer_of, plan.sites):
            yield int(answer["rows"]) / n_rows, answer["basis"]

    pairs = solve(averaging.ProjectorSum(dim, terms), plan.k, tol=AVERAGE_TOLERANCE)
    if not pairs.converged:
        raise _unsettled()
    average = Average.of(pairs)
    order = np.sum([averaging.order_term(*term, average.subspace) for term in terms()], axis=0)
    return n_rows, average, order


def _masked(asker: Asker, dim: int) -> Steps[tuple[int, Average, Array]]:
    reply = yield from asker.masked_sum(rounds.ROWS, {"rows": Spec("u8")})
    n_rows = int(reply.total["rows"])
    check_counts(n_rows)
    asker.announce(rounds.POOL, rows=np.array(n_rows, np.int64))
    average, settled = yield from masked_average(
        asker, dim, AVERAGE_TOLERANCE, asker.plan.max_rounds
    )
    if not settled:
        raise _unsettled()
    rank = average.subspace.shape[1]
    reply = yield from asker.masked_sum(
        rounds.ORDER, {"order": Spec("u8", (rank, rank))}, {"block": average.subspace}
    )
    average = Average(reply.question["block"], average.factor)
    return n_rows, average, fixedpoint.decode(reply.total["order"])


def masked_average(asker: Asker, dim: int, tol: float, most: int) -> Steps[tuple[Average, bool]]:
    """The average from masked products with P: one if it fits, else up to `most` narrow ones.

    The second value says whether it reached `tol`.
    """
    plan = asker.plan
    width = averaging.sketch_width(dim, plan.k, len(plan.sites))
    if width is not None:
        rng = np.random.default_rng(0)
        probe = orthonormalize(rng.random((dim, width)) - 0.5, rng)
        probe, product = yield from _sketch(asker, probe, 0.0)
        return averaging.nystrom(probe, product, plan.k), True
    solver = Lanczos(dim, plan.k, tol)
    while not solver.converged and solver.products < most:
        solver.absorb(*(yield from _sketch(asker, solver.block, solver.residual)))
    return Average.of(solver.result()), solver.converged


def _sketch(asker: Asker, block: Array, residual: float) -> Steps[tuple[Array, Array]]:
    """The weights sum to 1 and the columns have unit norm, so no entry exceeds 1."""
    layout = {"product": Spec("u8", block.shape)}
    reply = yield from asker.masked_sum(rounds.SKETCH, layout, {"block": block}, residual)
    return reply.question["block"], fixedpoint.decode(reply.total["product"])


def _unsettled() -> StudyFailedError:
    return StudyFailedError(
        "The average of the sites' bases did not converge: they disagree too much.",
        "Create the study with the default method, or with a larger --max-rounds.",
    )
