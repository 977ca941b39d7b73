"""A table's part in a study: its names, its counts and totals, and its scores."""

import warnings
from itertools import compress
from typing import Any

import numpy as np

from fedpca.dataset import Dataset
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.standardized import Standardized
from fedpca.matrices.transformed import ROW_TOTAL, negative_columns, transformed
from fedpca.protocol.limits import SiteLimits
from fedpca.protocol.script import Script, answer, receive, take_indices, words
from fedpca.reading import SharedOptions
from fedpca.results.model import Model
from fedpca.results.result import Result
from fedpca.tables.contents import Contents
from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_names
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.features import feature_key
from fedpca_common.plan import Plan

_TRANSFORMS = {
    "log1p": "log(1 + x) of each cell",
    "normalize-log1p": f"each row scaled to a total of {ROW_TOTAL:,}, then log(1 + x)",
}


def unit_weights(squares: Array, n_rows: int) -> Array:
    """The factors that give each column unit variance, and 0 for a constant one."""
    return np.sqrt(np.divide(n_rows - 1, squares, out=np.zeros(len(squares)), where=squares > 0))


class Table(Dataset):
    """`memory` bounds what a transform may hold, in bytes."""

    kind = "table"

    def __init__(self, source: str, contents: Contents, memory: int | None = None) -> None:
        contents.check(source)
        self.source, self._contents = source, contents
        self.matrix, self.features, self.named = contents.matrix, contents.features, contents.named
        self.n_rows, self.labels = self.matrix.shape[0], contents.labels
        #: The names in the reader's options that no column has.
        self.unmatched: list[str] = []
        self._memory = memory or SharedOptions().memory_bytes
        self._transformed: tuple[str, Array, Matrix] | None = None

    def digest(self) -> bytes:
        return self.matrix.digest() + pack_json(self.features).tobytes()

    def describe(self) -> list[str]:
        return self._contents.describe(self.source)

    def rare_features(self, limits: SiteLimits) -> list[str]:
        """Those that are non-zero in too few of this site's own rows."""
        return list(compress(self.features, self._is_rare(limits, np.arange(len(self.features)))))

    def own_leverage(self, plan: Plan, limits: SiteLimits) -> float:
        """The highest leverage of a row in the basis of this table alone."""
        rows = self._alone(plan, limits, np.arange(len(self.features)))
        return rows.leverage(rows.principal_axes(plan.k, tol=1e-2, max_products=20))

    def disclosures(self, plan: Plan) -> list[str]:
        names = f"the names of its {len(self.features):,} features: {some_of(self.features, 8)}"
        if not self.named:
            names = f"its number of features, {len(self.features):,}; they have no names"
        lines = [f"readable: {names}"]
        if plan.features != "common" and self.named:
            lines.append(
                f"{'masked' if plan.masked else 'readable'}: only if another site lacks some of "
                "these, whether it has any value in them"
            )
        if plan.transform != "none":
            lines.append(f"what follows is computed from {_TRANSFORMS[plan.transform]}")
        if plan.method == "one-shot":
            return lines
        totals = (
            "sum of squares about its own mean" if plan.within_site else "sum and sum of squares"
        )
        return [
            *lines,
            "masked: its row count, whether float32 suits its numbers, and how many cells of each "
            "feature are filled and non-zero",
            f"masked: each feature's {totals}, unless the feature is rare",
        ]

    def introduce(self, plan: Plan, limits: SiteLimits) -> Arrays:
        if plan.k > len(self.features):
            raise InputError(
                f"K is {plan.k}, but {self.source} has only {len(self.features)} features.",
                f"Check the file, or create the study with -k {len(self.features)} or less.",
            )
        if flags := plan.changed("match", "autosomes", "maf", "max_missing", "prune"):
            raise InputError(
                f"The study has {flags[0]}, which is for genotypes, and {self.source} is a table.",
                "Create the study without it.",
            )
        if plan.transform != "none":
            self._check_counts(plan.transform, np.arange(len(self.features)))
        return {
            "features": pack_json(self.features),
            "named": np.array(self.named, np.uint8),
            "subset": np.array(self._contents.subset, np.uint8),
            "min_nonzero": np.array(limits.min_nonzero, np.int64),
        }

    def _filled(self, asked: Arrays) -> Arrays:
        filled = set(map(feature_key, compress(self.features, self.matrix.moments.count)))
        names = unpack_names(take(asked, "features", "u", None))
        return {"filled": words([feature_key(name) in filled for name in names])}

    def _check_counts(self, transform: str, columns: Array) -> None:
        if (negative := columns[negative_columns(self.matrix, self._memory)[columns]]).size:
            raise InputError(
                f"The transform {transform} is for counts, and {self.source} has negative values "
                f"in {some_of([self.features[j] for j in negative])}.",
                "Pass the raw counts, or leave those columns out with --exclude.",
            )

    def _rows(self, transform: str, columns: Array) -> Matrix:
        """The rows as a study sees them.

        A row's total is over the study's features, so that it means the same at every site.
        """
        known = self._transformed
        if known is None or known[0] != transform or not np.array_equal(known[1], columns):
            known = (transform, columns, transformed(self.matrix, transform, columns, self._memory))
            self._transformed = known
        return known[2]

    def _locate(self, features: list[str], named: bool, by_name: bool = False) -> Array:
        """This table's column for each of a study's features."""
        if not ((named and self.named) or by_name):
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
            roles = {
                feature_key(name): role for name, role in self._contents.others if role.is_label
            }
            if label := next((name for name in lacking if feature_key(name) in roles), None):
                raise InputError(
                    f"Column {label!r} is a {roles[feature_key(label)].value} in {self.source}.",
                    "The study has it as a feature. Correct its cells, or name it with --numeric.",
                )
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
        moments = self._rows(plan.transform, columns).moments.select(columns)
        if plan.standardize:
            return moments.mean, unit_weights(moments.squares, self.n_rows)
        return moments.mean, np.ones(len(columns))

    def _is_rare(self, limits: SiteLimits, columns: Array) -> Array:
        return self.matrix.count_nonzero(limits.min_nonzero)[columns] < limits.min_nonzero

    def _alone(self, plan: Plan, limits: SiteLimits, columns: Array) -> Standardized:
        """The operator of one-shot, without the features that are rare at this site."""
        center, weight = self._own_scaling(plan, columns)
        weight[self._is_rare(limits, columns)] = 0
        return Standardized(self._rows(plan.transform, columns), columns, center, weight)

    def _study_scaling(
        self, plan: Plan, arrays: Arrays, columns: Array
    ) -> tuple[Array, Array, Array]:
        """The features in the operator, and every feature's centre and weight."""
        used = take_indices(arrays, "columns", len(columns))
        center = take(arrays, "center", "f", len(columns))
        if plan.within_site:
            center = self._rows(plan.transform, columns).moments.mean[columns]
        return used, center, take(arrays, "weight", "f", len(columns))

    def prepare(self, plan: Plan, limits: SiteLimits) -> Script[Standardized]:
        may_differ = (
            {rounds.FILLED: self._filled} if plan.features != "common" and self.named else {}
        )
        heard = yield {**may_differ, rounds.AGREED: None}
        agreed = (
            heard.notice if heard.kind == rounds.AGREED else (yield from receive(rounds.AGREED))
        )
        *_, columns = self._agreed(agreed)
        if plan.method == "one-shot":
            return self._alone(plan, limits, columns)

        matrix = self._rows(plan.transform, columns)
        yield from answer(rounds.COUNTS, lambda asked: self._counts(asked, limits, matrix, columns))
        kept = take_indices((yield from receive(rounds.KEPT)), "columns", len(columns))
        moments = matrix.moments.select(columns[kept])
        mean = np.zeros(len(kept)) if plan.within_site else moments.mean
        yield from answer(
            rounds.TOTALS, lambda _: fixedpoint.encode_moments(moments.count, mean, moments.squares)
        )
        used, center, weight = self._study_scaling(
            plan, (yield from receive(rounds.SCALING)), columns
        )
        if not np.isin(used, kept).all():
            raise ProtocolError("The coordinator asks for products with a rare feature.")
        return Standardized(matrix, columns[used], center[used], weight[used])

    def _counts(self, asked: Arrays, limits: SiteLimits, matrix: Matrix, columns: Array) -> Arrays:
        enough = int(take(asked, "enough", "i"))
        if enough < limits.min_nonzero:
            raise ProtocolError("The coordinator's limit on rare values is below this site's.")
        return {
            "rows": words(self.n_rows),
            "single": words(matrix.single),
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
        if plan.within_site:
            # This site has no mean to subtract from a value that it has never seen.
            weight = weight * (self.matrix.moments.count[columns] > 0)
        model = Model(self.kind, features, named, components, center, weight, {}, plan.transform)
        rows = Standardized(self._rows(plan.transform, columns), columns, center, weight)
        return Result.of(plan, outcome, model, rows, self.labels, local)

    def project(self, model: Model) -> Array:
        # pandas' own 0, 1, 2, … are no names, but they still show where a column has moved.
        numbered = self.named or self._contents.note == "a data frame"
        moved = numbered and set(self.features) == set(model.features)
        columns = self._locate(model.features, model.named, moved)
        if model.named and not (self.named or moved):
            warnings.warn(
                f"The columns of {self.source} have no names, so they were matched to the model's "
                "by position. The scores are wrong if their order differs.",
                stacklevel=1,
            )
        if model.preprocessing != "none":
            self._check_counts(model.preprocessing, columns)
        matrix = self._rows(model.preprocessing, columns)
        return Standardized(matrix, columns, model.center, model.weight).scores(model.components)

    def observed(self, model: Model) -> Array:
        return self.matrix.moments.count[self._locate(model.features, model.named)]
