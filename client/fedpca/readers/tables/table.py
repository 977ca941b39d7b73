"""An open table: its rows, its names, and its columns as a study or a model sees them."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.transformed import negative_columns, transformed, with_rows
from fedpca.readers.dataset import Dataset
from fedpca.readers.opening import SharedOptions
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.identifiers import id_column
from fedpca.readers.tables.roles import Role, is_id_name
from fedpca_common.arrays import Array, pack_json
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_key, named_like
from fedpca_common.limits import LEAST_COMMON

if TYPE_CHECKING:
    import polars as pl


class Table(Dataset):
    """`memory` bounds what a transform may hold, in bytes."""

    kind = "table"

    def __init__(self, source: str, contents: Contents, memory: int | None = None) -> None:
        contents.check(source)
        self.source, self.contents = source, contents
        self.matrix, self.features, self.named = contents.matrix, contents.features, contents.named
        self.n_rows, self.labels = self.matrix.shape[0], contents.labels
        #: The names in the reader's options that no column has.
        self.unmatched: list[str] = []
        #: The columns that are features by the user's word.
        self.numeric: Sequence[str] = ()
        self.memory = memory or SharedOptions().memory_bytes
        self._transformed: tuple[str, Array, Matrix] | None = None

    def digest(self) -> bytes:
        return self.matrix.digest() + pack_json(self.features).tobytes()

    def with_rows(self, rows: Array) -> Self:
        part = copy(self)
        part.matrix, part.n_rows = with_rows(self.matrix, rows, self.memory), len(rows)
        part.labels = None if self.labels is None else self.labels[rows]
        part._transformed = None
        return part

    @property
    def ids(self) -> "pl.DataFrame | None":
        """The columns that are named like IDs, or else the first that best tells the rows apart."""
        if self.labels is None:
            return None
        distinct = [column for column in self.labels if column.n_unique() > len(column) / 2]
        named = [column for column in distinct if is_id_name(column.name)]
        chosen = named or sorted(distinct, key=lambda column: -column.n_unique())[:1]
        return type(self.labels)(chosen) if chosen else None

    @property
    def id_column(self) -> str | None:
        return id_column(self.labels, self.contents.named_as(Role.CHOSEN))

    def left_out(self) -> dict[str, int | list[str]]:
        labels = [] if self.labels is None else self.labels.columns
        found: dict[str, int | list[str]] = {
            "excluded": self.contents.named_as(Role.EXCLUDED),
            "labels": [name for name in labels if name not in self.levels],
            "rare_levels": sum(each.hidden for each in self.contents.categories),
        }
        return {reason: what for reason, what in found.items() if what}

    @property
    def levels(self) -> dict[str, list[str]]:
        return {each.column: list(each.levels) for each in self.contents.categories}

    def within(self, min_nonzero: int) -> Self:
        if not self.levels or min_nonzero == LEAST_COMMON:
            return self
        from fedpca.readers.tables.categories import with_categories

        return self.changed(
            lambda old: with_categories(
                self.source, old, list(self.levels), min_nonzero, self.memory
            )
        )

    def changed(self, change: Callable[[Contents], Contents]) -> Self:
        """The same rows with other columns."""
        contents = change(replace(self.contents, matrix=self.matrix, labels=self.labels))
        table = type(self)(self.source, contents, self.memory)
        table.stamps = self.stamps
        return table

    def describe(self) -> list[str]:
        return self.contents.describe(self.source)

    def check_counts(self, transform: str, columns: Array) -> None:
        if transform == "none":
            return
        if (negative := columns[negative_columns(self.matrix, self.memory)[columns]]).size:
            raise InputError(
                f"The transform {transform} is for counts, and {self.source} has negative values "
                f"in {some_of([self.features[j] for j in negative])}.",
                "Pass the raw counts, or leave those columns out with --exclude.",
            )

    def rows(self, transform: str, columns: Array) -> Matrix:
        """The rows as a study sees them.

        A row's total is over the study's features, so that it means the same at every site.
        """
        known = self._transformed
        if known is None or known[0] != transform or not np.array_equal(known[1], columns):
            known = (transform, columns, transformed(self.matrix, transform, columns, self.memory))
            self._transformed = known
        return known[2]

    def locate(self, features: list[str], named: bool, by_name: bool = False) -> Array:
        """This table's column for each of a study's features."""
        if not ((named and self.named) or by_name):
            if len(features) != len(self.features):
                raise InputError(
                    f"{self.source} has {len(self.features):,} features, not {len(features):,}, "
                    "and without names on both sides they can only match by position.",
                    "Give it the same columns as the study had.",
                )
            return np.arange(len(features))
        places = named_like(features, self.features)
        columns = np.array([found[0] if len(found) == 1 else -1 for found in places], np.int64)
        # One column cannot stand for both Dl and dl.
        for j in np.flatnonzero(np.bincount(columns + 1)[columns + 1] > 1):
            if self.features[columns[j]] != features[j]:
                columns[j] = -1
        if lacking := list(compress(features, columns < 0)):
            roles = {
                feature_key(name): role for name, role in self.contents.others if role.is_label
            }
            if label := next((name for name in lacking if feature_key(name) in roles), None):
                raise InputError(
                    f"Column {label!r} is a {roles[feature_key(label)].value} in {self.source}.",
                    "The study has it as a feature. Correct its cells, or name it with --numeric.",
                )
            raise InputError(f"{self.source} lacks the columns {some_of(lacking)}.", "Add them.")
        return columns
