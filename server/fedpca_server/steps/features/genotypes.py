"""Matches the sites' variants, and keeps the account of those that are left."""

from functools import lru_cache

import numpy as np
import polars as pl

from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.genetics import variants as lists
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.protocol.rounds import Notice
from fedpca_common.steps.features import AGREED
from fedpca_server.steps.features.harmonising import harmonise
from fedpca_server.steps.study import Study


def check_list(answer: Arrays) -> None:
    variants = lists.checked(lists.unpack_variants(answer["variants"]))
    if answer["ploidy"] < 1:
        raise ProtocolError("The site's ploidy is malformed.")
    if len(variants) > MAX_FEATURES:
        raise InputError(f"A site has over {MAX_FEATURES:,} variants.", "Use --extract.")
    keys = (lists.key_of(by_id).drop_nulls() for by_id in (False, True))
    if variants.select(pl.any_horizontal(key.n_unique() < key.len() for key in keys)).item():
        raise ProtocolError("Two variants have the same ID or position.")


def run(study: Study) -> None:
    @lru_cache(maxsize=3)
    def list_of(site: str) -> pl.DataFrame:
        return lists.unpack_variants(study.introductions.answer_of(site)["variants"])

    answers = map(study.introductions.answer_of, study.plan.sites)
    knowing, ploidies = zip(
        *((bool(a["knows_ref"]), int(a["ploidy"])) for a in answers), strict=True
    )
    match = harmonise(study.plan, list_of, all(knowing))
    if len(set(ploidies)) == 1 and ploidies[0] != 2:
        study.report(ploidy=ploidies[0])
    arrays = {
        "variants": lists.pack_variants(match.variants),
        "by_id": np.array(match.by_id, np.uint8),
    }
    study.result |= {**arrays, "fate": match.fate}
    study.report(
        *match.notes,
        standardized=True,
        matched_by="id" if match.by_id else "position",
        shared_variants=len(match.variants),
        strands_differ=match.strands_differ,
    )
    announce_remaining(study, AGREED, **arrays)


def remaining(study: Study) -> Array:
    """Call this after a change to the result's `fate`. It returns the variants that are left."""
    fate, k = study.result["fate"], study.plan.k
    columns, dropped = np.flatnonzero(fate == lists.Fate.USED), lists.count_fates(fate)
    if len(columns) < k:
        drops = ", ".join(f"{n:,} {reason}" for reason, n in dropped.items())
        raise InputError(
            f"K is {k}, but {len(columns):,} of the {len(fate):,} shared variants are left"
            + (f". Dropped: {drops}." if drops else "."),
            "Check the data, loosen --maf or --max-missing, or use a smaller -k.",
        )
    study.dim = len(columns)
    study.report(n_features=study.dim, dropped=dropped)
    return columns


def announce_remaining(study: Study, notice: Notice, **arrays: Array) -> Array:
    """Tell the sites which variants are left, in one bit each, and return those."""
    columns = remaining(study)
    study.announce(notice, **arrays, used=np.packbits(study.result["fate"] == lists.Fate.USED))
    return columns
