"""The public range of each feature, which a study with differential privacy has in its plan."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Any, TypeAlias

from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_keys
from fedpca_common.limits import MAX_MAGNITUDE, MAX_PRIVATE_FEATURES

#: Each feature's name, low and high.
Bounds: TypeAlias = tuple[tuple[str, float, float], ...]

_LONGEST_NAME = 200
WIDE_DATA = (
    "Noise grows with the number of features, and on wide data it leaves components that are no "
    "better than random."
)


def check_width(count: int, holder: str) -> None:
    if count > MAX_PRIVATE_FEATURES:
        raise InputError(
            f"Differential privacy is for tables of up to {MAX_PRIVATE_FEATURES:,} features, and "
            f"{holder} has {count:,}. {WIDE_DATA}",
            "Choose fewer features, without looking at the data, or use a study without --epsilon.",
        )


def checked_bounds(entries: Iterable[Any]) -> Bounds:
    """In the one spelling that every party gets from the wire."""
    bounds = tuple((str(name), float(low), float(high)) for name, low, high in entries)
    check_width(len(bounds), "--bounds")
    names = [name for name, _, _ in bounds]
    if not names or not all(0 < len(name.strip()) <= len(name) <= _LONGEST_NAME for name in names):
        raise InputError(
            f"--bounds needs features, each with a name of 1 to {_LONGEST_NAME} characters.",
            "`fedpca check DATA --write-bounds FILE` writes a template.",
        )
    uses = Counter(keys := feature_keys(names))
    if twice := list(compress(names, (uses[key] > 1 for key in keys))):
        raise InputError(f"--bounds has {twice[0]!r} more than once.", "Keep one row for it.")
    if endless := [n for n, *ends in bounds if not all(abs(end) <= MAX_MAGNITUDE for end in ends)]:
        raise InputError(
            f"The bounds of {some_of(endless)} are not numbers within ±{MAX_MAGNITUDE:g}.",
            "Give each feature a finite low and high.",
        )
    if inverted := [name for name, low, high in bounds if high - low < 1 / MAX_MAGNITUDE]:
        raise InputError(
            f"The low bound is not below the high one for {some_of(inverted)}.",
            "Swap them, or leave out a feature that has only one value.",
        )
    return bounds
