"""From the sites' counts and totals to each column's centre and weight."""

from itertools import compress

import numpy as np

from fedpca_common.arrays import unpack_names
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import InputError
from fedpca_common.linalg.famd import weigh_levels
from fedpca_common.steps.features import unpack_levels
from fedpca_common.steps.totals import CELL_COUNTS, CELL_TOTALS, KEPT, SCALING
from fedpca_server.steps.products.budget import lowest_budget
from fedpca_server.steps.study import PooledTotals, Rounds, Study
from fedpca_server.steps.totals.counts import count


def run(study: Study) -> Rounds[None]:
    counts, n_rows = (yield from count(study, CELL_COUNTS)), study.n_rows
    observed, common = counts.observed, counts.common & counts.widespread
    if not common.any():
        raise InputError(
            f"No feature has values at {study.strictest('min_sites')} sites or more, and "
            f"{study.strictest('min_nonzero')} rows or more that differ from the rest of their "
            "site.",
            "Check the data.",
        )
    study.announce(KEPT, columns=np.flatnonzero(common))

    # With --center site, each site reports a mean of 0, and the squares simply add up.
    total = (yield from study.ask(CELL_TOTALS, d=int(common.sum()))).total
    study.budget = lowest_budget(total)
    center, squares = np.zeros((2, study.dim))
    center[common], squares[common] = fixedpoint.decode_moments(
        observed[common], total["sums"], total["squares"]
    )
    varies = squares > 0
    if not varies.any():
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    weight = varies.astype(np.float64)
    if study.plan.standardize:
        # Cells that are filled with the mean count as cells without spread.
        cells = np.where(study.plan.missing == "mean", n_rows, observed)
        weight[varies] = np.sqrt((cells - 1)[varies] / squares[varies])
        weight = weigh_levels(weight, center, sum(map(len, unpack_levels(study.result).values())))
    scaling = {"columns": np.flatnonzero(varies), "center": center, "weight": weight}
    forms = counts.total["forms"].astype(np.int64)
    study.announce(SCALING, **scaling, squares=squares, observed=observed * common, forms=forms)

    study.result |= scaling
    study.dim, study.missing = int(varies.sum()), 1 - observed[varies] / n_rows
    study.totals = PooledTotals((np.sqrt(squares) * weight)[varies], bool(counts.total["single"]))
    features = unpack_names(study.result["features"])
    study.report(
        imputed_cells=int((n_rows - observed[common]).sum()),
        dropped={
            "few_sites": list(compress(features, ~counts.widespread)),
            "rare": list(compress(features, counts.widespread & ~common)),
            "constant": list(compress(features, common & ~varies)),
        },
    )
