"""Keeps the pooled Gram matrix of the sites' weights, which each site's watch needs."""

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.protocol.rounds import Round
from fedpca_common.steps.weighted import overlap_bound
from fedpca_server.steps.products.solve import count_columns
from fedpca_server.steps.study import Rounds, Study


class WeightedSums:
    """`gram` is that of a constant, the weights of the last sum, and the `width` new ones."""

    def __init__(self, study: Study, width: int) -> None:
        self._study, self._width = study, width
        self._past = self.gram = np.array([[float(study.n_rows)]])

    @property
    def totals(self) -> Array:
        return self.gram[0, -self._width :]

    @property
    def squares(self) -> Array:
        return self.gram[-self._width :, -self._width :]

    @property
    def affordable(self) -> bool:
        return self._study.summary.product_columns + self._width <= self._study.budget

    def weigh(self, round_: Round, question: Arrays, residual: float = 0.0) -> Rounds[Arrays]:
        study, known = self._study, len(self._past)
        reply = yield from study.ask(
            round_, question, residual=residual, w=known + self._width, b=self._width
        )
        overlaps = fixedpoint.decode(reply.total["overlaps"], overlap_bound(study.n_rows))
        self.gram = np.hstack([np.vstack([self._past, overlaps[:known].T]), overlaps])
        return reply.total

    def add_up(self, round_: Round, dim: int, bound: float) -> Rounds[Array | None]:
        """The sums of the rows under the new weights, or None if a site answers no more."""
        study, width = self._study, self._width
        total = (yield from study.ask(round_, {"gram": self.gram}, d=dim, b=width)).total
        if total["stop"]:
            return None
        count_columns(study, width)
        kept = np.r_[0, -width:0]
        self._past = self.gram[np.ix_(kept, kept)]
        return fixedpoint.decode(total["sum"], bound).astype(np.float64)
