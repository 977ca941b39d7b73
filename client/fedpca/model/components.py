"""Components, with all that is needed to project new rows onto them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedpca_common.arrays import Array
from fedpca_common.protocol.plan import Transform


@dataclass(frozen=True)
class Components:
    """A row x has the scores ((x − center)·weight) @ components, with 0 for a missing cell.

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


def component_names(k: int) -> list[str]:
    return [f"PC{number}" for number in range(1, k + 1)]
