"""Components, with all that is needed to project new rows onto them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedpca.model.observed import Prior
from fedpca_common.arrays import Array
from fedpca_common.protocol.plan import Transform


@dataclass(frozen=True)
class Components:
    """A row x has the scores ((x − center)·weight) @ components, if it has no missing cell.

    `components` has one row for each feature and unit columns, in falling order of variance.
    `named` is false where the features only count columns. `extras` holds whatever else this
    `kind` of data needs. `preprocessing` is the study's transform, which x has been through.
    """

    kind: str
    features: list[str]
    named: bool
    components: Array
    center: Array
    weight: Array
    extras: Mapping[str, Array] = field(default_factory=dict)
    preprocessing: Transform = "none"

    @property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.weight))

    @property
    def noise_variance(self) -> float:
        """The variance of the scaled rows along a direction outside the components, if known."""
        return float(self.extras.get("noise_variance", np.nan))

    @property
    def prior(self) -> Prior | None:
        if "variances" not in self.extras:
            return None
        return Prior.of(self.extras["variances"], self.noise_variance, self.n_used)

    @property
    def orthogonal(self) -> bool:
        """Sparse and non-negative components are not, and are scored in `oblique`."""
        return not {"sparse", "nonnegative"} & self.extras.keys()

    @property
    def fills_means(self) -> bool:
        """Whether a missing cell counts as its feature's mean."""
        return "fills_means" in self.extras


def prior_extras(variances: Array, noise: float, missing: str) -> dict[str, Array]:
    """What a model keeps for rows with gaps. `missing` is the rule that it was fitted with."""
    extras = {"variances": variances, "noise_variance": np.array(noise)}
    return extras | ({"fills_means": np.ones((), np.uint8)} if missing == "mean" else {})


def component_names(k: int) -> list[str]:
    return [f"PC{number}" for number in range(1, k + 1)]
