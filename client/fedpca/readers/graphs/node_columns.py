"""Which two columns of an edge list hold its nodes, in a file or a data frame."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import named_ends
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.tables.cells import is_number, is_word
from fedpca.readers.tables.header import holds_numbers
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of

#: What pandas and R write above the row numbers, and what pandas reads that as.
INDEX_NAMES = ("", "Unnamed: 0")

_AMOUNT = re.compile(r"w|weights?|n|counts?|value|score|freq(uency)?|strength", re.IGNORECASE)
_MADE_UP = re.compile(r"(column[ _])?\d+")
_FRACTION = re.compile(r"[.,]\d*[1-9]")
# The parts that nodes of one kind play, and things that are no users.
_ROLE = re.compile("friend|follow|send|rec[ei]|call|parent|child|cit(ing|ed)|other|from|dest|orig")
_THING = re.compile("(item|movie|film|product|book|song)s?")
_RENAME = "name the two columns of nodes source and target."
# Ratings and other small counts share fewer numbers than this.
_FEW_NUMBERS = 11


def stem(names: Sequence[str]) -> str | None:
    """What two names such as protein1 and protein2 share."""
    stems = {re.sub(r"[ _.]?[12ab]$", "", name.lower()) for name in names}
    found = min(stems, default="")
    return (
        found if len(stems) == 1 < len(set(names)) and len(found) > 1 and is_word(found) else None
    )


def counts_rows(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 20]
    return len(numbers) == len(cells) >= 10 and all(b == a + 1 for a, b in pairwise(numbers))


def node_columns(
    source: str,
    names: list[str],
    samples: list[list[str]],
    read: Callable[[list[int]], Sequence[pl.Series]],
    options: GraphOptions,
) -> tuple[int, int]:
    """`samples` has each column's first cells, and `read` gives whole columns as text."""
    if named := named_ends(names):
        return named
    left = list(range(len(names)))
    for j, name in enumerate(names):
        weighs = _AMOUNT.fullmatch(name) or name.casefold() == (options.weight or "").casefold()
        if len(left) > 2 and (j == 0 if name in INDEX_NAMES else weighs):
            left.remove(j)
    for a, b in pairwise(left[:3]):
        if stem([names[a], names[b]]) and not _MADE_UP.fullmatch(names[a]):
            return a, b
    first = left[0], left[1]
    numeric = {j: holds_numbers(samples[j]) for j in left}
    bare = _MADE_UP.fullmatch(names[left[0]]) and all(numeric.values())
    counted = counts_rows(samples[left[0]])
    if options.two_mode or (bare and not counted):
        return first
    whole = [j for j in left if not (numeric[j] and any(map(_FRACTION.search, samples[j])))]
    rivals = [(a, b) for a, b in combinations(whole, 2) if numeric[a] == numeric[b] and b > left[1]]
    if not rivals:
        return first

    # The two ends of a graph's edges share their nodes. The first rows are too few to show that.
    wanted = sorted({*first, *(j for pair in rivals for j in pair)})
    distinct = (column.drop_nulls().unique().str.strip_chars() for column in read(wanted))
    values = {j: v.filter(v != "").unique() for j, v in zip(wanted, distinct, strict=True)}

    def overlap(pair: tuple[int, int], least: int = 1) -> float:
        a, b = (values[j] for j in pair)
        shared = int(a.is_in(b.implode()).sum())
        return shared / (len(a) + len(b) - shared) if shared >= least else 0

    # Two other columns may share yes and no, so they count only if the first two share nothing.
    usual = overlap(first)
    scores = {
        pair: overlap(pair, _FEW_NUMBERS if numeric[pair[0]] else 1)
        for pair in rivals
        if (not usual or set(pair) & set(first)) and not (counted and left[0] in pair)
    }
    best = max(scores, key=scores.__getitem__, default=first)
    # The edges' own numbers are among those of the nodes only by chance.
    if scores.get(best, 0) > max(0 if counted else 2 * usual, 0.1):
        if best == (left[1], left[2]) and not numeric[left[1]]:
            return best
        kind = "hold the kind of link" if best[0] == left[0] else "describe the edges"
        other = left[best[0] == left[0]]
        cause = f"the values of {names[best[0]]!r} recur in {names[best[1]]!r}"
        cause += f", while {names[other]!r} may {kind}"
    elif not usual and (more := [j for j in wanted[2:] if not numeric[j] and len(values[j]) > 1]):
        cause = f"no two of {some_of([names[j] for j in (*first, *more)])} share their names"
    else:
        return first
    raise InputError(
        f"In {source}, it is not clear which columns hold the nodes: {cause}.",
        f"If {names[left[0]]!r} and {names[left[1]]!r} hold two kinds of node, pass --two-mode. "
        f"If not, {_RENAME}",
    )


def holds_weights(name: str, cells: Sequence[str], leads: bool) -> bool:
    """`leads` says that the column is before the nodes, where edges have their IDs."""
    is_id = name in INDEX_NAMES or (leads and counts_rows(cells))
    return any(map(is_number, cells)) and not is_id


def column_notes(titles: Sequence[str], ignored: Sequence[str]) -> list[str]:
    used = f"The nodes are from {titles[0]!r} and {titles[1]!r}."
    ignored = [name or "the one with no name" for name in ignored]
    return [f"{used} Columns not used: {some_of(ignored)}."] if ignored else []


def check_one_mode(
    source: str, titles: list[str], nodes: Sequence[object], ends: Array
) -> list[str]:
    """User 7 is not movie 7, but may be friend 7. `ends` are positions in `nodes`.

    Stops where the titles name two kinds of ID, and returns a note where they only differ.
    """
    plain = [re.sub(r"[^a-z]|[ _.][ab]$", "", title.lower()) for title in titles]
    numbered = all(re.fullmatch(r"\d+", str(node)) for node in nodes[:100])
    if len(set(plain)) < 2 or min(map(len, plain)) < 3 or named_ends(titles):
        return []
    if not (numbered and np.isin(ends[:, 0], ends[:, 1]).any()):
        return []
    a, b = kinds = [name.removesuffix("id") for name in plain]
    ids = all(name.endswith("id") for name in plain) and not any(map(_ROLE.search, kinds))
    if (ids or any(map(_THING.fullmatch, kinds))) and a not in b and b not in a:
        raise InputError(
            f"In {source}, {titles[0]!r} and {titles[1]!r} seem to be two kinds of ID, and some "
            "numbers are in both.",
            f"If each column numbers its own nodes, pass --two-mode. If not, {_RENAME}",
        )
    return [
        f"A number is the same node in {titles[0]!r} and in {titles[1]!r}. "
        "If each column numbers its own nodes, pass --two-mode."
    ]
