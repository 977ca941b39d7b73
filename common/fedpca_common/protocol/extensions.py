"""Which of the options that go beyond plain PCA make sense together."""

from collections.abc import Mapping
from typing import Any

from fedpca_common.errors import InputError

MAX_CLUSTERS = 50

_KINDS_OF_PCA = ("robust", "sparse", "nonnegative")
_EXTENSIONS = ("variable_features", *_KINDS_OF_PCA, "clusters", "map")
_ONE_CENTER = {
    "robust": "--robust centres on the median of all sites' rows",
    "nonnegative": "--nonnegative subtracts no centre",
}


def check_extensions(chosen: Mapping[str, Any], *, pooled: bool) -> None:
    """`chosen` holds a study's options by name."""
    flags = {name: "--" + name.replace("_", "-") for name in _EXTENSIONS if chosen[name]}
    if flags and not pooled:
        raise InputError(
            f"{next(iter(flags.values()))} needs masked sums over the sites, and one-shot shares "
            "none.",
            "Use the default method.",
        )
    if flags and chosen["epsilon"]:
        raise InputError(
            f"{next(iter(flags.values()))} opens sums that --epsilon does not cover.",
            "Leave one of them out.",
        )
    if len(kinds := [flags[name] for name in _KINDS_OF_PCA if name in flags]) > 1:
        raise InputError(
            f"{' and '.join(kinds)} each find components in their own way.", "Choose one."
        )
    for name, reason in _ONE_CENTER.items():
        if name in flags and chosen["center"] == "site":
            raise InputError(f"{reason}, so --center site cannot apply.", "Leave one of them out.")
    if chosen["map"] and chosen["k"] < 2:
        raise InputError("--map draws pairs of components, and -k is 1.", "Choose -k 2 or more.")
    if 0 < (kept := chosen["variable_features"]) < max(chosen["k"], chosen["sparse"]):
        other = "-k" if kept < chosen["k"] else "--sparse"
        raise InputError(
            f"--variable-features keeps {kept} features, which is fewer than {other} needs.",
            f"Keep more, or lower {other}.",
        )
    if chosen["clusters"] not in (None, "auto", *map(str, range(2, MAX_CLUSTERS + 1))):
        raise InputError(
            f"--clusters is {chosen['clusters'][:40]!r}.",
            f"Choose auto, or a number from 2 to {MAX_CLUSTERS}.",
        )
