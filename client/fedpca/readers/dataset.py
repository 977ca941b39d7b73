"""A site's rows, of any kind."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import polars as pl


class Dataset(ABC):
    kind: ClassVar[str]
    #: What to call the data in messages. It never leaves the site.
    source: str
    n_rows: int
    #: The ID and label columns, as text. They never leave the site.
    labels: "pl.DataFrame | None"

    @abstractmethod
    def digest(self) -> bytes:
        """A checksum of all that the answers depend on."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines that tell a person how the data was read."""
