"""Which of a table's labels says who a row is."""

import re
from collections.abc import Container
from typing import TYPE_CHECKING

from fedpca.readers.tables.roles import is_id_name

if TYPE_CHECKING:
    import polars as pl

# These are kept from the features as IDs are, but nobody goes by them.
_NO_NAME = re.compile(r"(?<![a-z])date|date$|dob|birth|zip|postcode|phone", re.I)
_PERSON = re.compile(r"patient|subj|participant|person|individual|mrn|^id$", re.I)
_INDEX = re.compile(r"row|index|unnamed", re.I)
_MOST_GROUPS, _ROWS_JUDGED = 26, 2000


def id_column(labels: "pl.DataFrame | None", chosen: Container[str] = ()) -> str | None:
    """Of the columns that are named like IDs or `chosen` with --id, the one with the most values.

    A patient's ID may repeat, while a comment or a date is different in every row. So any other
    column serves only if there is no such one.
    """
    best, best_rank = None, (-1, 0, False)
    for whole in () if labels is None else labels.get_columns():
        column = whole.alias("").gather_every(1 + len(whole) // _ROWS_JUDGED)
        name, distinct = whole.name, column.drop_nulls().n_unique()
        named = is_id_name(name) and not _NO_NAME.search(name)
        few = distinct <= min(_MOST_GROUPS, len(column) / 2)
        if few and not (named and distinct > 1 and _PERSON.search(name)):
            continue
        counts = _INDEX.match(name) and column.cast(str).str.contains(r"^\d+$").all()
        tier = 2 if name in chosen else int(not counts) + 1 if named else 0
        if (rank := (tier, distinct, name in chosen or name == "IID")) > best_rank:
            best, best_rank = name, rank
    return best
