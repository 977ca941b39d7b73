"""From the sites' counts and totals to the variants that pass the filters, and their scaling."""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto.secret import passes
from fedpca_common.errors import InputError
from fedpca_common.genetics import frequencies
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.variants import Fate
from fedpca_common.steps import totals
from fedpca_server.steps.features.genotypes import announce_remaining, remaining
from fedpca_server.steps.products.budget import lowest_budget
from fedpca_server.steps.study import PooledTotals, Rounds, Study
from fedpca_server.steps.totals.counts import count


def run(study: Study) -> Rounds[None]:
    if study.n_rows > frequencies.MOST_PEOPLE:
        raise InputError(f"A study takes up to {frequencies.MOST_PEOPLE:,} people.", "Use --keep.")
    observed = yield from _filter(study)
    total = (yield from study.ask(totals.CALL_TOTALS, d=study.dim)).total
    sums = {"observed": observed.astype(np.uint32)}
    sums |= {name: total[name] for name in ("alleles", "squares")}
    pooled = frequencies.Pooled.of(study.plan, **sums)
    study.result |= {"alleles": pooled.alleles, "observed": observed}
    study.missing = 1 - observed / study.n_rows
    study.budget = lowest_budget(total)
    study.totals = PooledTotals(np.sqrt(pooled.squares) * pooled.weight, single=True)
    study.report(imputed_cells=int((study.n_rows - observed).sum()))
    study.announce(totals.SCALING, **sums)


def _filter(study: Study) -> Rounds[Array]:
    """Fill in the fates, and return the people with a call at each variant that is left."""
    plan, fate, columns = study.plan, study.result["fate"], remaining(study)
    palindromic = lists.is_palindromic(lists.unpack_variants(study.result["variants"]))[columns]
    unclear = min(int(palindromic.sum()), totals.STRAND_SAMPLE)
    plain = min(int(np.sum(~palindromic)), totals.STRAND_SAMPLE) if unclear else 0
    counts = yield from count(study, totals.CALL_COUNTS, p=plain, q=unclear)
    if (expected := int(counts.total["expected"])) < study.n_rows:
        study.report(
            f"A site lacks over {plan.max_missing:.0%} of its calls at most variants. The calls "
            "that it usually lacks do not count towards --max-missing."
        )
    fates = frequencies.fate_by_counts(plan, expected, counts.observed, counts.common)
    fates[~counts.widespread & (fates != Fate.MISSING_CALLS)] = Fate.FEW_SITES
    if _strands_differ(counts.total, len(plan.sites)):
        fates[palindromic] = Fate.STRAND_AMBIGUOUS
        study.report(
            f"{palindromic.sum():,} A/T and C/G variants were dropped, since the sites order their "
            "alleles less alike than those of other variants, as if their strands differ.",
            strands_differ=True,
        )
    fate[columns] = fates
    kept = announce_remaining(study, totals.KEPT)
    # In a small study, a variant that is not rare passes --maf too.
    if 2 * study.n_rows * plan.maf > max(study.strictest("min_nonzero"), 1):
        total = (yield from study.ask(totals.FREQUENCY, d=study.dim)).total
        fate[kept[~passes(total["frequent"]).all(axis=0)]] = Fate.LOW_FREQUENCY
        announce_remaining(study, totals.FREQUENT)
    return np.asarray(counts.observed[fate[columns] == Fate.USED])


def _strands_differ(total: Arrays, sites: int) -> bool:
    """For unnamed variants, the totals count the sites on one side. Here, the pairs that differ."""
    plain, palindromic = (total[name].astype(np.int64) for name in ("plain", "palindromic"))
    return lists.strands_differ(plain * (sites - plain), palindromic * (sites - palindromic))


def drop(study: Study, fates: Array) -> None:
    """After the totals, give each variant that is left one of `fates`."""
    result, stay = study.result, fates == Fate.USED
    result["fate"][remaining(study)] = fates
    result |= {name: result[name][stay] for name in ("alleles", "observed")}
    study.totals = replace(study.totals, spread=study.totals.spread[stay])
    study.report(imputed_cells=int((study.n_rows - result["observed"]).sum()))
