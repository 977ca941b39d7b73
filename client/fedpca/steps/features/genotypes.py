"""Lists a cohort's variants, and finds the agreed ones among them."""

from typing import TypeAlias

import numpy as np

from fedpca.readers.genotypes.cohort import Cohort
from fedpca.steps.features.introduction import introduce
from fedpca.steps.features.shared_variants import SharedVariants
from fedpca.steps.study import Scaling, Study, Turns, receive
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.genetics import variants as lists
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.features import AGREED

GenotypeStudy: TypeAlias = Study[Cohort, SharedVariants]


def describe(plan: Plan, cohort: Cohort) -> str:
    offered = cohort.offered(plan.autosomes)
    first = some_of(lists.names(offered.head(5)).to_list())
    return f"It has {len(offered):,} variants, such as {first}."


def listing(plan: Plan, cohort: Cohort) -> Arrays:
    offered = cohort.offered(plan.autosomes)
    if not plan.k <= len(offered) <= MAX_FEATURES:
        raise InputError(
            f"{cohort.source} has {len(offered):,} variants left, and a study with -k {plan.k} "
            f"takes {plan.k} to {MAX_FEATURES:,}.",
            "Check the file, and --extract.",
        )
    plan.check_kind(cohort.kind, f"{cohort.source} holds")
    return {
        "variants": lists.pack_variants(lists.alphabetical(offered, cohort.knows_ref)),
        "knows_ref": np.array(cohort.knows_ref, np.uint8),
        "ploidy": np.array(cohort.ploidy, np.int64),
    }


def run(study: GenotypeStudy) -> Turns[None]:
    yield from introduce(study, **listing(study.plan, study.dataset))
    notice = yield from receive(AGREED)
    _find(study, notice)
    _start(study, narrowed(study, notice, np.arange(len(study.shared.variants))))


def conclude(study: GenotypeStudy, outcome: Arrays) -> None:
    _find(study, outcome)
    fate = study.shared.fate = take(outcome, "fate", "u", len(study.shared.variants)).copy()
    if fate.max() >= len(lists.Fate) or fate.all():
        raise ProtocolError("The coordinator's account of the variants is malformed.")
    _start(study, np.flatnonzero(fate == lists.Fate.USED))


def _find(study: GenotypeStudy, arrays: Arrays) -> None:
    """A list that is known already is kept, and with it the packed calls."""
    packed, by_id = take(arrays, "variants", "u", None), bool(take(arrays, "by_id", "u"))
    known = getattr(study, "shared", None)
    if not (known and known.by_id == by_id and np.array_equal(known.packed, packed)):
        own = study.dataset.offered(study.plan.autosomes)
        study.shared = SharedVariants(packed, by_id, own, study.dataset.matrix(own))


def _start(study: GenotypeStudy, used: Array) -> None:
    study.scaling = Scaling(used, np.zeros(len(used)), np.ones(len(used)))


def scale(study: GenotypeStudy, used: Array, center: Array, weight: Array) -> None:
    study.scaling = Scaling(used, center, weight)
    study.rows = study.shared.select(used).standardized(center, weight)


def narrowed(study: GenotypeStudy, notice: Arrays, before: Array) -> Array:
    """A notice can only take variants away."""
    bits = np.unpackbits(
        take(notice, "used", "u", -(-len(study.shared.variants) // 8)).astype("u1")
    )
    columns: Array = before[bits[before] > 0]
    if not 0 < len(columns) == np.count_nonzero(bits):
        raise ProtocolError(
            "The coordinator brings back a variant that was dropped, or keeps none."
        )
    return columns


def keep(study: GenotypeStudy, notice: Arrays) -> None:
    """After the totals, go on with only the notice's variants."""
    scaling = study.scaling
    kept = narrowed(study, notice, scaling.used)
    stay = np.searchsorted(scaling.used, kept)
    study.spread = study.spread[stay]
    scale(study, kept, scaling.center[stay], scaling.weight[stay])
