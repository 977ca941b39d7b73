"""What a study gives one site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fedpca.model.model import Model
from fedpca_common.arrays import Array
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.summary import Summary

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Weights:
    """What `plink2 --score` needs. Loadings and `alleles` count ALT, in `observed` people."""

    variants: "pl.DataFrame"
    components: Array
    alleles: Array
    observed: Array
    #: `alleles` count as if everyone were diploid.
    ploidy: int


@dataclass(frozen=True)
class Genetics:
    """A study of genotypes in PLINK's terms. In one-shot, all of it is the site's own.

    `account` lists the file's variants with their fates. `own_weights` is for a file whose IDs or
    strands PLINK would not find in the study's.
    """

    plan: Plan
    eigenvalues: Array
    eigenvectors: Array
    weights: Weights
    own_weights: Weights | None
    account: "pl.DataFrame"
    dosed: bool


@dataclass(frozen=True)
class Panel:
    """The projected people of a reference file, and their groups from one `column` of labels."""

    name: str
    column: str
    scores: Array
    groups: Array


@dataclass(frozen=True)
class Fit:
    """A model, and what is known of it."""

    model: Model
    facts: Summary

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds. An entry "site" is about that site alone."""
        return self.facts.as_dict()

    @property
    def components(self) -> Array:
        """One row for each of `model.features`, and one unit column for each component."""
        return self.model.components


@dataclass(frozen=True)
class SiteFit(Fit):
    """`scores` has one row for each of the site's, in input order, beside its `labels`."""

    scores: Array
    labels: "pl.DataFrame | None"
    #: For each feature, how many of the rows count towards its centre.
    observed: Array
    #: The columns of rows.csv, with an entry for each row, and the labels that go before them.
    rows: dict[str, Array]
    ids: "pl.DataFrame | None"
    genetics: Genetics | None = None
    panel: Panel | None = None
    #: What the data was read from, and the label by which a person is looked up.
    source: str = ""
    id_column: str | None = None
    #: For a note that is about some rows, their numbers.
    noted: Mapping[str, Array] = field(default_factory=dict)
