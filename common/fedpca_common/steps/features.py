"""The sites introduce themselves, and agree on the features that they all have."""

from functools import cache

from fedpca_common.arrays import Arrays, take, unpack_json
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps.mending import MEND

KEYS = Notice("keys", "every site's signed key for the masks")
AGREED = Notice("agreed", "the features that all sites have")
#: The name of the first round, whose arrays depend on the kind of data.
FIRST = "features"
_LISTS = {
    "table": (
        "the names of its features and of their categories, if any",
        {"features": "u1[text]", "named": "u1", "subset": "u1", "levels": "u1[levels]"},
    ),
    "genotypes": (
        "the ID, position and alleles of its variants, in alphabetical order (a list made from "
        "this site's own people shows which alleles occur here; --extract limits it); its ploidy; "
        "whether its file knows the REF alleles",
        {"variants": "u1[text]", "knows_ref": "u1", "ploidy": "i8"},
    ),
}
#: Each categorical column's levels. As features they come last, in this order.
Levels = dict[str, list[str]]


def unpack_levels(arrays: Arrays) -> Levels:
    levels = unpack_json(take(arrays, "levels", "u", None)) if "levels" in arrays else {}
    if not isinstance(levels, dict) or not all(
        isinstance(each, list) and all(isinstance(level, str) for level in each)
        for each in levels.values()
    ):
        raise ProtocolError("The list of levels is malformed.")
    return levels


@cache
def introduction(kind: str, with_key: bool) -> Round:
    listed, arrays = _LISTS[kind]
    return Round(
        FIRST,
        f"the kind of its data; {listed}; its limits on rare values and on sites"
        + "; a signed public key for the masks" * with_key,
        {"kind": "u1[kind]", **arrays, "min_nonzero": "i8", "min_sites": "i8"}
        | ({"key": "u1[key]"} if with_key else {}),
        masked=False,
        describes_rows=False,
    )


@cache
def filled(masked: bool) -> Round:
    return Round(
        "filled",
        "only if another site lacks some of its features, whether it has any value in them",
        {"filled": "u8[d]"},
        {"features": "u1[text]"},
        masked,
        describes_rows=False,
    )


def step(plan: Plan, kind: str) -> Step:
    may_differ = kind == "table" and plan.features != "common"
    return Step(
        f"features.{kind}",
        (introduction(kind, plan.masked), *[filled(plan.masked)] * may_differ, MEND),
        (*[KEYS] * plan.masked, AGREED),
    )
