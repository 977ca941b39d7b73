"""One-shot PCA from bases that the coordinator can read."""

from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg import averaging
from fedpca_common.linalg.eigensolver import solve
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.steps.average import BASIS
from fedpca_server.steps.average.masked import settle, unsettled
from fedpca_server.steps.study import Rounds, Study


def run(study: Study) -> Rounds[None]:
    plan = study.plan
    reply = yield from study.ask(BASIS, check=_check_basis, d=study.dim, k=plan.k)
    n_rows = sum(int(reply.answer_of(site)["rows"]) for site in plan.sites)

    def terms() -> Iterator[tuple[float, Array]]:
        for answer in map(reply.answer_of, plan.sites):
            yield int(answer["rows"]) / n_rows, answer["basis"]

    pairs = solve(averaging.ProjectorSum(study.dim, terms), plan.k, tol=averaging.AVERAGE_TOLERANCE)
    if not pairs.converged:
        raise unsettled()
    average = averaging.Average.of(pairs)
    order = np.sum([averaging.order_term(*term, average.subspace) for term in terms()], axis=0)
    study.report(n_rows=n_rows)
    settle(study, average, order)


def _check_basis(answer: Arrays) -> None:
    basis = take(answer, "basis", "f", None, None)
    rank = int(np.count_nonzero(basis.any(axis=0)))
    if not is_orthonormal(basis[:, :rank]):
        raise ProtocolError("The basis is not orthonormal.")
    if not max(rank, 1) <= int(answer["rows"]) < 2**40:
        raise ProtocolError("The row count does not fit the basis.")
