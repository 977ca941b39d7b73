"""A table's part in a study: its names, its counts and totals, and its scores."""

from collections import Counter
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpca.dataset import Dataset
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.standardized import Standardized
from fedpca.protocol.limits import SiteLimits
from fedpca.protocol.script import Script, answer, receive, take_indices, words
from fedpca.results.model import Model
from fedpca.results.result import Result
from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_names
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.features import feature_key
from fedpca_common.limits import MAX_FEATURES, MAX_MAGNITUDE
from fedpca_common.plan import Plan

if TYPE_CHECKING:
    import polars as pl


def unit_weights(squares: Array, n_rows: int) -> Array:
    """The factors that give each column unit variance, and 0 for a constant one."""
    return np.sqrt(np.divide(n_rows - 1, squares, out=np.zeros(len(squares)), where=squares > 0))


class Table(Dataset):
    """Numbers with feature names. `named` is false where the names only count the columns.

    `subset` marks a format that usually holds only some of a study's features.
    """

    kind = "table"

    def __init__(
        self,
        source: str,
        matrix: Matrix,
        features: list[str],
        named: bool,
        labels: "pl.DataFrame | None" = None,
        subset: bool = False,
    ) -> None:
        self.source, self.matrix, self.labels = source, matrix, labels
        self.features, self.named, self.subset = features, named, subset
        self.n_rows = matrix.shape[0]
        self._check()

    def _check(self) -> None:
        if not self.n_rows or not 1 <= len(self.features) <= MAX_FEATURES:
            raise InputError(
                f"{self.source} has {self.n_rows:,} rows and {len(self.features):,} numeric "
                "columns.",
                f"Give at least one row, and 1 to {MAX_FEATURES:,} numeric columns.",
            )
        if self.named:
            uses = Counter(map(feature_key, self.features))
            if twice := [name for name in self.features if uses[feature_key(name)] > 1]:
                raise InputError(
                    f"{self.source} has columns of the same name: {some_of(twice)}.", "Rename them."
                )
        moments = self.matrix.moments
        fits = (np.abs(moments.mean) < MAX_MAGNITUDE) & (
            moments.squares < self.n_rows * MAX_MAGNITUDE**2
        )
        if not fits.all():
            raise InputError(
                f"{self.source} has infinite values, or values beyond {MAX_MAGNITUDE:g}, in column "
                f"{some_of(list(compress(self.features, ~fits)))}.",
                "Correct those cells, or leave them empty.",
            )

    def digest(self) -> bytes:
        return self.matrix.digest() + pack_json(self.features).tobytes()

    def disclosures(self, plan: Plan) -> list[str]:
        names = f"the names of its {len(self.features):,} features: {some_of(self.features, 8)}"
        if not self.named:
            names = f"its number of features, {len(self.features):,}; they have no names"
        if plan.method == "one-shot":
            return [f"readable: {names}"]
        totals = (
            "sum of squares about its own mean" if plan.within_site else "sum and sum of squares"
        )
        return [
            f"readable: {names}",
            "masked: its row count, and how many cells of each feature are filled and non-zero",
            f"masked: each feature's {totals}, unless the feature is rare",
        ]

    def introduce(self, plan: Plan, limits: SiteLimits) -> Arrays:
        if plan.k > len(self.features):
            raise InputError(
                f"K is {plan.k}, but {self.source} has only {len(self.features)} features.",
                f"Check the file, or create the study with -k {len(self.features)} or less.",
            )
        return {
            "features": pack_json(self.features),
            "named": np.array(self.named, np.uint8),
            "subset": np.array(self.subset, np.uint8),
            "min_nonzero": np.array(limits.min_nonzero, np.int64),
        }

    def _locate(self, features: list[str], named: bool) -> Array:
        """This table's column for each of a study's features."""
        if not (named and self.named):
            if len(features) != len(self.features):
                raise InputError(
                    f"{self.source} has {len(self.features):,} features, not {len(features):,}, "
                    "and without names on both sides they can only match by position.",
                    "Give it the same columns as the study had.",
                )
            return np.arange(len(features))
        own = {feature_key(name): index for index, name in enumerate(self.features)}
        columns = np.array([own.get(feature_key(name), -1) for name in features], np.int64)
        if lacking := list(compress(features, columns < 0)):
            raise InputError(f"{self.source} lacks the columns {some_of(lacking)}.", "Add them.")
        return columns

    def _agreed(self, arrays: Arrays) -> tuple[list[str], bool, Array]:
        features = unpack_names(take(arrays, "features", "u", None))
        named = bool(take(arrays, "named", "u"))
        columns = self._locate(features, named)
        if not 0 < len(np.unique(columns)) == len(columns):
            raise ProtocolError("The coordinator's list of features is empty or repeats a name.")
        return features, named, columns

    def _own_scaling(self, plan: Plan, columns: Array) -> tuple[Array, Array]:
        """The centre and weight of one-shot, which knows only this site's rows."""
        moments = self.matrix.moments.select(columns)
        if plan.standardize:
            return moments.mean, unit_weights(moments.squares, self.n_rows)
        return moments.mean, np.ones(len(columns))

    def _is_rare(self, limits: SiteLimits, columns: Array) -> Array:
        return self.matrix.count_nonzero(limits.min_nonzero)[columns] < limits.min_nonzero

    def _study_scaling(
        self, plan: Plan, arrays: Arrays, columns: Array
    ) -> tuple[Array, Array, Array]:
        """The features in the operator, and every feature's centre and weight."""
        used = take_indices(arrays, "columns", len(columns))
        center = take(arrays, "center", "f", len(columns))
        if plan.within_site:
            center = self.matrix.moments.mean[columns]
        return used, center, take(arrays, "weight", "f", len(columns))

    def prepare(self, plan: Plan, limits: SiteLimits) -> Script[Standardized]:
        *_, columns = self._agreed((yield from receive(rounds.AGREED)))
        if plan.method == "one-shot":
            center, weight = self._own_scaling(plan, columns)
            weight[self._is_rare(limits, columns)] = 0
            return Standardized(self.matrix, columns, center, weight)

        yield from answer(rounds.COUNTS, lambda asked: self._counts(asked, limits, columns))
        kept = take_indices((yield from receive(rounds.KEPT)), "columns", len(columns))
        moments = self.matrix.moments.select(columns[kept])
        mean = np.zeros(len(kept)) if plan.within_site else moments.mean
        yield from answer(
            rounds.TOTALS, lambda _: fixedpoint.encode_moments(moments.count, mean, moments.squares)
        )
        used, center, weight = self._study_scaling(
            plan, (yield from receive(rounds.SCALING)), columns
        )
        if not np.isin(used, kept).all():
            raise ProtocolError("The coordinator asks for products with a rare feature.")
        return Standardized(self.matrix, columns[used], center[used], weight[used])

    def _counts(self, asked: Arrays, limits: SiteLimits, columns: Array) -> Arrays:
        enough = int(take(asked, "enough", "i"))
        if enough < limits.min_nonzero:
            raise ProtocolError("The coordinator's limit on rare values is below this site's.")
        return {
            "rows": words(self.n_rows),
            "single": words(self.matrix.single),
            "observed": words(self.matrix.moments.count[columns]),
            "nonzero": words(self.matrix.count_nonzero(enough)[columns]),
        }

    def conclude(self, plan: Plan, limits: SiteLimits, outcome: Arrays) -> Result:
        features, named, columns = self._agreed(outcome)
        local: dict[str, Any] = {
            "not_shared": list(
                compress(self.features, ~np.isin(np.arange(len(self.features)), columns))
            ),
            "imputed_cells": int((self.n_rows - self.matrix.moments.count[columns]).sum()),
        }
        if plan.method == "one-shot":
            used = np.arange(len(columns))
            center, weight = self._own_scaling(plan, columns)
            local["rare"] = list(compress(features, self._is_rare(limits, columns)))
        else:
            used, center, weight = self._study_scaling(plan, outcome, columns)
        found = take(outcome, "components", "f", len(used), None)
        components = np.zeros((len(columns), found.shape[1]))
        components[used] = found
        model = Model(self.kind, features, named, components, center, weight)
        rows = Standardized(self.matrix, columns, center, weight)
        return Result.of(plan, outcome, model, rows, self.labels, local)

    def project(self, model: Model) -> Array:
        columns = self._locate(model.features, model.named)
        return Standardized(self.matrix, columns, model.center, model.weight).scores(
            model.components
        )
