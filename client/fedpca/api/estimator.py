"""The local solver, behind scikit-learn's estimator interface."""

import inspect
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from fedpca.matrices.standardized import Standardized, unit_weights
from fedpca.model.components import component_names, prior_extras
from fedpca.model.model import Model
from fedpca.model.observed import Observed
from fedpca.model.refilling import refill_alone
from fedpca.model.rows import Projection
from fedpca.model.shrinkage import shrinkage
from fedpca.readers.dataset import Dataset
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.readers.tables.table import Table
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, StudyFailedError
from fedpca_common.linalg.noise import noise_variance
from fedpca_common.linalg.subspace import fix_signs
from fedpca_common.protocol.plan import StudyOptions
from fedpca_common.steps import refill

if TYPE_CHECKING:
    from fedpca.readers.genotypes.cohort import Cohort


class PCA:
    """The principal components of one table, with no coordinator and no privacy limits.

    It takes any table that `simulate` takes, and neither copies nor changes an array. Signs and
    the n − 1 convention are scikit-learn's.

    Genotypes are scaled as in a study, on every autosomal variant that varies. `transform` corrects
    their scores for shrinkage, so take those of the fitted people from `fit_transform`.

    Args:
        n_components: How many to find. None means min(rows, features).
        standardize: Scale each feature to unit variance first.
        missing: "model" fits scores to each row's observed cells, and refills the others from the
            components. "mean" fills them with their column's mean.
        tol: The largest residual of a component, relative to its variance.
        memory: Stream files that are larger than this, such as "2G".

    Attributes:
        components_: Unit rows, of shape (n_components, features). Any beyond the data's rank
            only complete the basis, and have variance 0.
        explained_variance_: The variance of each component's scores.
        noise_variance_: The mean variance along the directions outside the components.
        model_: The fit as a `Model`.
    """

    model_: Model

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: bool = False,
        missing: Literal["model", "mean"] = "model",
        tol: float = 1e-4,
        memory: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.missing = missing
        self.tol = tol
        self.memory = memory

    def _open(self, data: object) -> Dataset:
        return open_dataset(data, ReadOptions(memory=self.memory), stays_here=True)

    def fit(self, X: object, y: object = None) -> Self:
        """Find the components of X. `y` is ignored."""
        self._fit(self._open(X))
        return self

    def _fit(self, table: Dataset) -> Standardized:
        """It returns the rows about the model's centre."""
        StudyOptions(tol=self.tol, missing=self.missing)
        modelled = self.missing == "model"
        if isinstance(table, Table):
            moments, n = table.matrix.moments, table.n_rows
            d, mean = len(moments.mean), moments.mean
            cells = moments.count if modelled else n
            weight = unit_weights(moments.squares, cells) if self.standardize else np.ones(d)
            rows = Standardized(table.matrix, np.arange(d), mean, weight)
        else:
            from fedpca.model import genotypes

            variants, rows, mean, weight = genotypes.scaled(cast("Cohort", table))
            n, d = rows.n_rows, rows.dim
        k = min(n, d) if self.n_components is None else self.n_components
        if not isinstance(k, Integral) or not 1 <= k <= min(n, d) or n < 2:
            raise InputError(
                f"n_components is {k!r}, and {table.source} has {n:,} rows and {d:,} features.",
                f"Give two rows or more, and a whole number from 1 to {min(n, d):,}.",
            )
        solved, trace, missing = rows, rows.total_squares(), 1 - rows.observed[weight != 0] / n
        if refilled := modelled and refill.is_due(missing):
            refilling, trace = refill_alone(Observed.of(rows, table.kind), k)
            solved, rows = refilling.rows, rows.shifted(refilling.offset)
            mean = mean + refilling.offset / np.where(weight, weight, 1)
        pairs = solved.principal_axes(k, tol=self.tol)
        if not pairs.converged:
            raise StudyFailedError("The components did not converge.", "Raise tol.")
        components = fix_signs(_complete(pairs.vectors, k))
        squares = np.pad(pairs.values, (0, k - len(pairs.values)))
        share = float(missing.mean()) if modelled and missing.size else 0.0
        noise = noise_variance(squares, trace, n, len(missing), share)
        if refilled:
            # Filled cells lack the noise that the real ones had.
            trace = squares.sum() + noise * (len(missing) - k) * (n - 1)

        extras = prior_extras(squares / (n - 1), noise, self.missing)
        if isinstance(table, Table):
            features, named = table.features, table.named
        else:
            factors = shrinkage(squares / (n - 1), trace / (n - 1), n, d)
            extras |= genotypes.model_extras(variants, factors)
            extras |= genotypes.score_spread(squares / (n - 1), n)
            features, named = genotypes.names_of(variants), True
        self.model_ = Model(table.kind, features, named, components, mean, weight, extras)
        self.noise_variance_ = noise
        self.components_: Array = components.T
        self.mean_: Array = mean
        self.singular_values_: Array = np.sqrt(squares)
        self.explained_variance_: Array = squares / (n - 1)
        self.explained_variance_ratio_: Array = squares / (trace or 1)
        self.n_components_, self.n_samples_, self.n_features_in_ = k, n, d
        return rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise InputError("This PCA is not fitted yet.", "Call fit first.")
        return self.model_

    @property
    def feature_names_in_(self) -> Array:
        """The features' names. The attribute is absent where the data had none."""
        if not (self.__sklearn_is_fitted__() and self.model_.named):
            raise AttributeError("feature_names_in_")
        return np.array(self.model_.features, object)

    def transform(self, X: object) -> Array:
        """Scores of shape (rows, n_components). Named features are matched by name."""
        return self._wrap(self._fitted().project(self._open(X)), X)

    def fit_transform(self, X: object, y: object = None) -> Array:
        """`fit`, and the scores of X, which is read once."""
        rows = self._fit(self._open(X))
        return self._wrap(Projection.of(self.model_, rows).scores, X)

    def score_samples(self, X: object) -> Array:
        """The log-likelihood of each row's observed cells, by probabilistic PCA."""
        return self._fitted().log_likelihood(self._open(X))

    def score(self, X: object, y: object = None) -> float:
        """The rows' mean log-likelihood. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that these scores stand for, in the features' own units."""
        model = self._fitted()
        scale = np.divide(1, model.weight, out=np.zeros(len(model.weight)), where=model.weight > 0)
        rows: Array = np.asarray(X) @ (self.components_ * scale) + model.center
        return rows

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """PC1, PC2, …"""
        return np.array(component_names(self._fitted().components.shape[1]), object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Have `transform` return a data frame."""
        if transform is not None:
            # scikit-learn's `clone` carries over an attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def _wrap(self, scores: Array, data: object) -> Array:
        kind = getattr(self, "_sklearn_output_config", {}).get("transform")
        names = list(self.get_feature_names_out())
        wrapped: Any = scores
        if kind == "pandas":
            import pandas as pd  # type: ignore[import-untyped]

            index = data.index if isinstance(data, pd.DataFrame) else None
            wrapped = pd.DataFrame(scores, index, names)
        elif kind == "polars":
            import polars as pl

            wrapped = pl.from_numpy(scores, names, orient="row")
        return wrapped  # type: ignore[no-any-return]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"PCA has no parameter {', '.join(sorted(unknown))}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so the import costs nothing."""
        from sklearn import utils  # type: ignore[import-untyped]

        return utils.Tags(
            estimator_type=None,
            target_tags=utils.TargetTags(required=False),
            transformer_tags=utils.TransformerTags(),
            input_tags=utils.InputTags(sparse=True, allow_nan=True),
        )

    def __repr__(self) -> str:
        return f"PCA({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"


def _complete(vectors: Array, k: int) -> Array:
    """Extend orthonormal columns to k."""
    dim, rank = vectors.shape
    if rank == k:
        return vectors
    extra = np.random.default_rng(0).standard_normal((dim, k - rank))
    return np.hstack([vectors, np.linalg.qr(np.hstack([vectors, extra]))[0][:, rank:]])
