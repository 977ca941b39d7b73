"""What a reader finds in a table of any format: the checks on it, and an account of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.readers.tables.roles import Role
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_keys, positional_names
from fedpca_common.limits import MAX_FEATURES, MAX_MAGNITUDE

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 2**31 - 1
_LISTED_COLUMNS = 200


class Category(NamedTuple):
    """A column of --categorical. Of its `levels`, only those that are `held` count at this site.

    `hidden` cells have a level that is too rare here to be named.
    """

    column: str
    levels: tuple[str, ...]
    held: tuple[str, ...]
    hidden: int


@dataclass(frozen=True)
class Contents:
    """Numbers with feature names. `named` is false where the names only count the columns.

    `others` are the columns that are no features, and `note` says how the source was read.
    `subset` marks a format that usually holds only some of a study's features. `numbered`
    says that its columns have numbers of their own, as in a data frame, which move with them.
    `remarks` are what the reader decided, and a person should know.
    """

    matrix: Matrix
    features: list[str]
    named: bool
    labels: "pl.DataFrame | None" = None
    others: Sequence[tuple[str, Role]] = ()
    note: str = "a table"
    subset: bool = False
    numbered: bool = False
    remarks: Sequence[str] = ()
    #: Their levels are the last features.
    categories: Sequence[Category] = ()

    @classmethod
    def unnamed(cls, matrix: Matrix, note: str) -> Self:
        return cls(matrix, positional_names(matrix.shape[1]), False, note=note)

    def named_as(self, *roles: Role) -> list[str]:
        return [name for name, role in self.others if role in roles]

    def with_distinct_names(self) -> Self:
        """Number a gene's repeats as scanpy does, so that they match a site that has done so."""
        taken = set(self.features)
        if len(taken) == len(self.features):
            return self
        features, uses = [], Counter[str]()
        for name in self.features:
            distinct = name
            while name in uses and name and distinct in taken:
                uses[name] += 1
                distinct = f"{name}-{uses[name]}"
            uses[name] += 0
            taken.add(distinct)
            features.append(distinct)
        repeated = some_of([name for name, count in uses.items() if count])
        remark = f"Repeats of {repeated} were numbered -1, -2 and so on, in their order."
        return replace(self, features=features, remarks=[*self.remarks, remark])

    def check(self, source: str) -> None:
        n_rows = self.matrix.shape[0]
        check_shape(source, (n_rows, len(self.features)))
        if self.named:
            if not all(map(str.strip, self.features)):
                raise InputError(f"{source} has a feature with no name.", "Name it.")
            keys = feature_keys(self.features)
            uses = Counter(keys)
            if twice := list(compress(self.features, (uses[key] > 1 for key in keys))):
                raise InputError(
                    f"{source} has columns of the same name: {some_of(twice)}.", "Rename them."
                )
        moments = self.matrix.moments
        fits = (np.abs(moments.mean) < MAX_MAGNITUDE) & (
            moments.squares < n_rows * MAX_MAGNITUDE**2
        )
        if not fits.all():
            raise InputError(
                f"{source} has infinite values, or values beyond {MAX_MAGNITUDE:g}, in column "
                f"{some_of(list(compress(self.features, ~fits)))}.",
                "Correct those cells, or leave them empty.",
            )

    def describe(self, source: str) -> list[str]:
        n_rows = self.matrix.shape[0]
        missing = n_rows - self.matrix.moments.count
        lines = [
            f"{source}: {n_rows:,} rows and {len(self.features):,} features ({self.note})",
            f"Missing cells: {missing.sum():,} ({missing.mean() / n_rows:.1%}). "
            "By default they are filled from the components.",
            *self.remarks,
        ]
        roles = [(name, role.value) for name, role in self.others]
        if not roles and self.labels is not None:
            roles = [(name, "label") for name in self.labels.columns]
        shown = self.features if len(self.features) <= _LISTED_COLUMNS else self.features[:20]
        for name, lacking, squares in zip(
            shown, missing, self.matrix.moments.squares, strict=False
        ):
            notes = [f"{lacking:,} missing"] if lacking else []
            notes += [] if squares else ["constant"]
            roles.append(
                (name, ", ".join(["feature", *(notes if lacking < n_rows else ["empty"])]))
            )
        width = max(len(repr(name[:60])) for name, _ in roles)
        lines += [f"  {name[:60]!r:{width}}  {role}" for name, role in roles]
        if rest := len(self.features) - len(shown):
            lines.append(f"  and {rest:,} more features")
        return lines


def check_shape(source: str, shape: tuple[int, ...], transpose: bool = False) -> None:
    """Readers call this before they spend memory on a shape that a file declares."""
    if len(shape) != 2:
        raise InputError(
            f"{source} has the shape {shape}.",
            "Give numbers in two dimensions, with one row for each sample.",
        )
    n, d = shape[::-1] if transpose else shape
    if n < 1 or d < 1 or n > _MOST_ROWS or d > MAX_FEATURES:
        raise InputError(
            f"{source} has {n:,} rows and {d:,} numeric columns.",
            f"Give 1 to {_MOST_ROWS:,} rows, and 1 to {MAX_FEATURES:,} numeric columns.",
        )


def check_array(source: str, cells: Any, transpose: bool) -> None:
    if cells.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {cells.dtype}.", "Give real numbers.")
    check_shape(source, cells.shape, transpose)
