"""METIS and DIMACS: formats that count their nodes, and number them from 1."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import Listing, choose_weight
from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.arrays import Array
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError

_DIMACS = re.compile(rb"(?:c(?:[ \t][^\n]*)?\r?\n|\r?\n)*p[ \t]+[a-z]+[ \t]+(\d+)[ \t]+(\d+)\s")
_METIS = re.compile(
    rb"(?:%[^\n]*\n)* *(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d+))?)?\s*?\n"
)


def _unreadable(path: Path, form: str, fault: str) -> InputError:
    return InputError(f"{path} cannot be read as {form}: {fault}.", "Correct it, or save it again.")


def _listing(
    path: Path, form: str, n: int, ends: tuple[Array, Array], weights: Array | None
) -> Listing:
    if not all(((end >= 1) & (end <= n) & (end % 1 == 0)).all() for end in ends):
        raise _unreadable(path, form, f"an edge has a node that is not a number from 1 to {n:,}")
    sources, targets = (end.astype(np.int32) - 1 for end in ends)
    return Listing(list(map(str, range(1, n + 1))), sources, targets, weights)


def read_dimacs(path: Path, data: bytes, options: GraphOptions) -> Listing | None:
    """None unless the text starts with DIMACS's problem line."""
    if not (start := _DIMACS.match(data[: 2**16])):
        return None
    n, m = int(start[1][:20]), int(start[2][:20])
    check_size(n, m // 2)
    choose_weight({}, options)
    words = pl.read_lines(data, name="line")["line"].str.extract_all(r"\S+")
    words = words.filter(words.list.first().is_in(["e", "a"]))
    # Some writers count each edge once and list it both ways, and others the reverse.
    if m not in (len(words), len(words) / 2, len(words) * 2):
        raise _unreadable(path, "DIMACS", f"it announces {m:,} edges and lists {len(words):,}")
    sources, targets, weights = (
        words.list.get(at, null_on_oob=True).cast(float, strict=False) for at in (1, 2, 3)
    )
    given = None if options.unweighted or not weights.count() else weights.to_numpy()
    return _listing(path, "DIMACS", n, (sources.to_numpy(), targets.to_numpy()), given)


def read_metis(path: Path, data: bytes, options: GraphOptions) -> Listing | None:
    """None for an edge list that only has this format's extension."""
    if not (start := _METIS.match(data[: 2**16])):
        return None
    n, m, (sized, heavy, weighted) = int(start[1]), int(start[2]), (start[3] or b"").zfill(3)
    lines = pl.read_lines(data[start.end() :], name="line")["line"]
    words = lines.filter(~lines.str.starts_with("%")).str.extract_all(r"\S+")
    skipped = (sized == ord("1")) + (heavy == ord("1")) * int((start[4] or b"1")[:6])
    step, neighbours = 1 + (weighted == ord("1")), words.list.slice(skipped)
    counts = neighbours.list.len().to_numpy()
    if counts.sum() != 2 * m * step or counts[n:].any() or (counts % step).any():
        if words.list.len().filter(words.list.len() > 0).n_unique() == 1:
            return None
        fault = f"its lines do not hold the {n:,} nodes and {m:,} edges that it announces"
        raise _unreadable(path, "METIS", fault)
    check_size(n, m)
    choose_weight({}, options)
    numbers = neighbours.explode().drop_nulls().cast(float, strict=False).to_numpy()
    sources = np.repeat(np.arange(1, len(counts) + 1), counts // step)
    weights = numbers[1::2] if step == 2 and not options.unweighted else None
    return _listing(path, "METIS", n, (sources, numbers[::step]), weights)
