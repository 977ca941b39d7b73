"""From the sites' counts and totals to each column's centre and weight."""

from itertools import compress

import numpy as np

from fedpca_common.arrays import unpack_names
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import InputError
from fedpca_common.steps.totals import CELL_COUNTS, CELL_TOTALS, KEPT, SCALING
from fedpca_server.steps.study import PooledTotals, Rounds, Study, check_counts


def run(study: Study) -> Rounds[None]:
    least = study.strictest("min_nonzero")
    reply = yield from study.ask(CELL_COUNTS, {"enough": np.array(least, np.int64)}, d=study.dim)
    counts = {name: total.view(np.int64) for name, total in reply.total.items()}
    n_rows, observed = int(counts["rows"]), counts["observed"]
    check_counts(n_rows, observed)
    common = counts["nonzero"] >= least
    if not common.any():
        raise InputError(f"No feature is non-zero in {least} rows or more.", "Check the data.")
    study.announce(KEPT, columns=np.flatnonzero(common))

    # With --center site, each site reports a mean of 0, and the squares simply add up.
    total = (yield from study.ask(CELL_TOTALS, d=int(common.sum()))).total
    center, squares = np.zeros((2, study.dim))
    center[common], squares[common] = fixedpoint.decode_moments(
        observed[common], total["sums"], total["squares"]
    )
    varies = squares > 0
    if not varies.any():
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    weight = varies.astype(np.float64)
    if study.plan.standardize:
        weight[varies] = np.sqrt((n_rows - 1) / squares[varies])
    scaling = {"columns": np.flatnonzero(varies), "center": center, "weight": weight}
    study.announce(SCALING, **scaling, squares=squares, rows=np.array(n_rows, np.int64))

    study.result |= scaling
    study.dim = int(varies.sum())
    study.totals = PooledTotals(n_rows, (np.sqrt(squares) * weight)[varies], bool(counts["single"]))
    features = unpack_names(study.result["features"])
    study.report(
        n_rows=n_rows,
        imputed_cells=int((n_rows - observed[common]).sum()),
        dropped={
            "rare": list(compress(features, ~common)),
            "constant": list(compress(features, common & ~varies)),
        },
    )
