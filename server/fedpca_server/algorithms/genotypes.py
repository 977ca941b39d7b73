"""From the sites' genotypes to one standardised operator: harmonise, count, total, then prune."""

from functools import lru_cache

import numpy as np
import polars as pl

from fedpca_common import genetics, rounds
from fedpca_common import variants as lists
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.parcel import Spec
from fedpca_common.plan import Plan
from fedpca_common.variants import Fate
from fedpca_server.algorithms.asking import Asker, Pool, Prepared, Reply, Steps, check_counts
from fedpca_server.algorithms.harmonising import harmonise


def check_variants(plan: Plan, answer: Arrays) -> None:
    take(answer, "min_nonzero", "i")
    variants = lists.unpack_variants(take(answer, "variants", "u", None))
    if len(variants) > MAX_FEATURES:
        raise InputError(f"A site has over {MAX_FEATURES:,} variants.", "Use --extract.")
    keys = (lists.key_of(by_id).drop_nulls() for by_id in (False, True))
    if variants.select(pl.any_horizontal(key.n_unique() < key.len() for key in keys)).item():
        raise ProtocolError("Two variants have the same ID or position.")


def prepare(asker: Asker, hello: Reply) -> Steps[Prepared]:
    plan = asker.plan

    @lru_cache(maxsize=3)
    def list_of(site: str) -> pl.DataFrame:
        return lists.unpack_variants(hello.answer_of(site)["variants"])

    harmony = harmonise(plan, list_of)
    list_of.cache_clear()
    fate = harmony.fate
    arrays = {
        "variants": lists.pack_variants(harmony.variants),
        "by_id": np.array(harmony.by_id, np.uint8),
    }
    summary = {**harmony.summary, "standardized": True}
    del harmony
    asker.announce(rounds.AGREED, **arrays, columns=_remaining(plan, fate))

    pool = None
    if plan.method != "one-shot":
        # The strictest site's limit holds for all.
        least = max(int(hello.answer_of(site)["min_nonzero"]) for site in plan.sites)
        pool, counts = yield from _filter(asker, fate, least)
        arrays |= counts
        summary["imputed_cells"] = int((pool.n_rows - counts["observed"]).sum())
    dim = int(np.count_nonzero(fate == Fate.USED))
    summary |= {"n_features": dim, "dropped": lists.count_fates(fate)}
    return Prepared(dim, pool, arrays | {"fate": fate}, summary)


def _remaining(plan: Plan, fate: Array) -> Array:
    columns = np.flatnonzero(fate == Fate.USED)
    if len(columns) < plan.k:
        drops = ", ".join(f"{n:,} {reason}" for reason, n in lists.count_fates(fate).items())
        raise InputError(
            f"K is {plan.k}, but {len(columns):,} of the {len(fate):,} shared variants are left"
            + (f". Dropped: {drops}." if drops else "."),
            "Check the data, loosen --maf or --max-missing, or use a smaller -k.",
        )
    return columns


def _filter(asker: Asker, fate: Array, least: int) -> Steps[tuple[Pool, dict[str, Array]]]:
    """Fill in `fate`, and return the pooled allele counts of the variants that are left."""
    plan = asker.plan
    observed, alleles = np.zeros((2, len(fate)), np.int64)
    squares = np.zeros(len(fate))

    columns = _remaining(plan, fate)
    each = (len(columns),)
    reply = yield from asker.masked_sum(
        rounds.COUNTS,
        {"rows": Spec("u8"), "observed": Spec("u8", each), "others": Spec("u8", (3, *each))},
        {"enough": np.array(least, np.int64)},
    )
    counts = {name: total.view(np.int64) for name, total in reply.total.items()}
    n_rows = int(counts["rows"])
    check_counts(n_rows, counts["observed"])
    observed[columns] = counts["observed"]
    # People outside the most common genotype: for a rare allele, its carriers.
    others = counts["others"].min(axis=0)
    fate[columns[others < least]] = Fate.RARE
    fate[columns[others == 0]] = Fate.MONOMORPHIC
    lacking = genetics.lacks_calls(observed[columns], n_rows, plan.max_missing)
    fate[columns[lacking]] = Fate.MISSING_CALLS

    columns = _remaining(plan, fate)
    asker.announce(rounds.KEPT, columns=columns)
    spec = Spec("u8", columns.shape)
    reply = yield from asker.masked_sum(rounds.TOTALS, {"alleles": spec, "squares": spec})
    alleles[columns] = reply.total["alleles"]
    squares[columns] = reply.total["squares"] / genetics.SQUARE_UNIT
    center, weight = genetics.scaling(alleles, observed)
    if not plan.within_site:
        squares -= alleles * center
    frequency = genetics.minor_frequency(alleles, observed)
    fate[columns[frequency[columns] < plan.maf]] = Fate.LOW_FREQUENCY

    columns = _remaining(plan, fate)
    scaling = {"columns": columns, "center": center[columns], "weight": weight[columns]}
    if plan.prune:
        from fedpca_server.algorithms.pruning import prune

        asker.announce(rounds.SCALING, **scaling, squares=squares[columns])
        keep = yield from prune(asker, frequency[columns])
        fate[columns[~keep]] = Fate.PRUNED
        columns = _remaining(plan, fate)
        asker.announce(rounds.PRUNED, columns=columns)
    else:
        asker.announce(rounds.SCALING, **scaling)
    pool = Pool(n_rows, np.sqrt(squares[columns]) * weight[columns], single=True)
    return pool, {"alleles": alleles[columns], "observed": observed[columns]}
