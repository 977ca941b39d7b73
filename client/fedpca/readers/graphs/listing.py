"""Edges as a source lists them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of

ONLY_POSITIVE = (
    "A weight is the strength of a tie, so keep only the positive ones: drop the other edges, or "
    "in Python pass matrix.clip(0), or matrix.maximum(0) if it is sparse."
)

_SOURCE = re.compile(r"(source|src|from|start)([ _.]?node)?([ _.]?(id|name))?", re.IGNORECASE)
_TARGET = re.compile(r"(target|dst|dest|to|end)([ _.]?node)?([ _.]?(id|name))?", re.IGNORECASE)
_WEIGHT_NAMES = ("weight", "weights")
# Numbers that only tell edges apart.
_NO_WEIGHTS = ("", "id", "key", "index", "label", "name", "networkx_key")


@dataclass(frozen=True)
class Listing:
    """`sources` and `targets` are positions in `nodes`. `notes` tell how the source was read."""

    nodes: list[Any]
    sources: Array
    targets: Array
    weights: Array | None = None
    notes: Sequence[str] = ()


def named_ends(names: list[str]) -> tuple[int, int] | None:
    """The columns that are named like `source` and `target`."""
    sources = [at for at, name in enumerate(names) if _SOURCE.fullmatch(name)]
    targets = [at for at, name in enumerate(names) if _TARGET.fullmatch(name)]
    return (sources[0], targets[0]) if sources and targets else None


def choose_weight(numeric: Mapping[str, bool], options: GraphOptions) -> str | None:
    """Which of the edges' columns or attributes, each marked if it has numbers, is the weight."""
    known = {name.strip().casefold(): name for name in numeric}
    if options.unweighted:
        return None
    if options.weight is not None:
        if options.weight.casefold() not in known:
            raise InputError(
                f"The edges have no column or attribute {options.weight!r}.",
                f"Choose from {some_of(list(numeric))}." if known else "Leave out --weight.",
            )
        return known[options.weight.casefold()]
    for name in _WEIGHT_NAMES:
        if name in known:
            return known[name]
    candidates = sorted(
        name for key, name in known.items() if numeric[name] and key not in _NO_WEIGHTS
    )
    if len(candidates) > 1:
        raise InputError(
            f"Any of {some_of(candidates)} could hold the edges' weights.",
            "Pass --weight NAME, or --unweighted.",
        )
    return candidates[0] if candidates else None


def weight_notes(name: str | None, weights: Array | None) -> list[str]:
    if weights is None or (weights == weights[:1]).all():
        return []
    return [f"The weights are from {name!r}. --unweighted leaves them out."]


def in_two_modes(listing: Listing) -> Listing:
    """Sources and targets are different nodes, whatever their names."""
    nodes, ends = list[Any](), []
    for side, positions in (("left", listing.sources), ("right", listing.targets)):
        used = np.bincount(positions, minlength=len(listing.nodes)) > 0
        ends.append((np.cumsum(used) + (len(nodes) - 1))[positions])
        nodes += (f"{side}{listing.nodes[at]}" for at in np.flatnonzero(used).tolist())
    note = "Each column has its own nodes, which are named left… and right…."
    return Listing(nodes, ends[0], ends[1], listing.weights, [*listing.notes, note])
