"""A site's data of any kind. Each kind brings the rounds that turn it into a shared operator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    import polars as pl

    from fedpca.matrices.standardized import Standardized
    from fedpca.protocol.limits import SiteLimits
    from fedpca.protocol.script import Script
    from fedpca.results.model import Model
    from fedpca.results.result import Result
    from fedpca_common.arrays import Array, Arrays
    from fedpca_common.plan import Plan


class Dataset(ABC):
    """The site's half of a kind of data. The other half is in the coordinator's `DATA_KINDS`."""

    kind: ClassVar[str]

    #: What to call the data in messages. It never leaves the site.
    source: str
    n_rows: int
    #: The ID and label columns, as text. They never leave the site.
    labels: pl.DataFrame | None

    @abstractmethod
    def digest(self) -> bytes:
        """A checksum of all that the answers depend on."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines that tell a person how the data was read."""

    @abstractmethod
    def disclosures(self, plan: Plan) -> list[str]:
        """In plain words, what `introduce` and `prepare` send, with the first feature names."""

    @abstractmethod
    def introduce(self, plan: Plan, limits: SiteLimits) -> Arrays:
        """The answer to the first round. An unfit plan raises here, before anything is sent."""

    @abstractmethod
    def prepare(self, plan: Plan, limits: SiteLimits) -> Script[Standardized]:
        """Answer the rounds that settle the features, their centres and their scales."""

    @abstractmethod
    def conclude(self, plan: Plan, limits: SiteLimits, outcome: Arrays) -> Result:
        """Turn the coordinator's result into this site's model and scores.

        It may be called in a process that took no part in the rounds.
        """

    @abstractmethod
    def project(self, model: Model) -> Array:
        """The scores of these rows on a saved model of the same kind."""

    def observed(self, model: Model) -> Array:
        """For each of a model's features, how many of these rows count towards its centre."""
        return np.full(len(model.features), self.n_rows)
