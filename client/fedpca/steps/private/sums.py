"""Answers each round of a private study with clipped sums and this site's share of the noise.

The noise follows from the plan alone, and no notice can make a row count for more.
"""

from collections.abc import Callable

import numpy as np

from fedpca.steps.features.table import TableStudy
from fedpca.steps.private.admission import clipped_rows
from fedpca.steps.study import Scaling, Turns, answer, receive
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import gaussian
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.rounds import Notice, Round
from fedpca_common.steps import private

# Within these, no length of a row overflows or vanishes.
_TINY, _HUGE = 1e-80, 1e80


def run(study: TableStudy) -> Turns[None]:
    rows, scales = clipped_rows(study), private.site_scales(study.plan)
    limits, dim = rows.limits, len(rows.columns)

    def noisy(round_: Round, sums: Callable[[], Arrays]) -> Turns[None]:
        def compute(_: Arrays) -> Arrays:
            exact = sums()
            return {
                name: gaussian.add_noise(exact[name], scales[name]).view(np.uint64)
                for name in round_.answer
            }

        return answer(round_, compute)

    yield from noisy(private.MEANS, lambda: study.scratch)
    center, weight = (yield from _told(private.CENTER, limits.low, limits.high, dim)), np.ones(dim)
    if study.plan.standardize:
        yield from noisy(private.SPREADS, lambda: rows.spreads(center))
        weight = yield from _told(private.WEIGHT, _TINY, _HUGE, dim)
    yield from noisy(private.LENGTHS, lambda: rows.lengths(center, weight))
    norm = float((yield from _told(private.NORM, _TINY, _HUGE)))
    yield from noisy(private.SCATTER, lambda: rows.scatter(center, weight, norm))


def _told(notice: Notice, low: Array | float, high: Array | float, *shape: int) -> Turns[Array]:
    values = take((yield from receive(notice)), "values", "f", *shape).astype(np.float64)
    if (values < low).any() or (values > high).any():
        raise ProtocolError(f"The coordinator's notice {notice.name} is out of range.")
    return values


def conclude(study: TableStudy, outcome: Arrays) -> None:
    dim = len(study.shared.columns)
    center, weight = (take(outcome, name, "f", dim) for name in ("center", "weight"))
    study.scaling = Scaling(np.arange(dim), center, weight)
