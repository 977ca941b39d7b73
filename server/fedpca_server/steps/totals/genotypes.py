"""From the sites' counts and totals to the variants that pass the filters, and their scaling."""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.genetics import frequencies
from fedpca_common.genetics.variants import Fate
from fedpca_common.steps.totals import CALL_COUNTS, CALL_TOTALS, KEPT, SCALING
from fedpca_server.steps.features.genotypes import remaining
from fedpca_server.steps.study import PooledTotals, Rounds, Study, check_counts


def run(study: Study) -> Rounds[None]:
    plan, fate, least = study.plan, study.result["fate"], study.strictest("min_nonzero")
    columns = remaining(study)
    reply = yield from study.ask(CALL_COUNTS, {"enough": np.array(least, np.int64)}, d=study.dim)
    counts = {name: total.view(np.int64) for name, total in reply.total.items()}
    n_rows, observed, others = int(counts["rows"]), counts["observed"], counts["others"].min(axis=0)
    check_counts(n_rows, observed)
    fate[columns] = frequencies.fate_by_counts(plan, n_rows, observed, others, least)
    observed = observed[fate[columns] == Fate.USED]
    study.announce(KEPT, columns=remaining(study))

    total = (yield from study.ask(CALL_TOTALS, d=study.dim)).total
    alleles, squares = total["alleles"].view(np.int64), total["squares"] / frequencies.SQUARE_UNIT
    center, weight = frequencies.scaling(alleles, observed)
    if not plan.within_site:
        squares -= alleles * center
    study.result |= {"alleles": alleles, "observed": observed}
    study.totals = PooledTotals(n_rows, np.sqrt(squares) * weight, single=True)
    stay = drop(study, frequencies.fate_by_frequency(plan, alleles, observed))
    study.announce(
        SCALING,
        columns=remaining(study),
        center=center[stay],
        weight=weight[stay],
        squares=squares[stay],
        rows=np.array(n_rows, np.int64),
    )


def drop(study: Study, fates: Array) -> Array:
    """Give each variant that is left one of `fates`, and return which of them stay."""
    result, totals, stay = study.result, study.totals, fates == Fate.USED
    result["fate"][remaining(study)] = fates
    result |= {name: result[name][stay] for name in ("alleles", "observed")}
    study.totals = replace(totals, spread=totals.spread[stay])
    missing = int((totals.n_rows - result["observed"]).sum())
    study.report(n_rows=totals.n_rows, imputed_cells=missing)
    return np.asarray(stay)
