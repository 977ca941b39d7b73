"""A site's rows, of any kind."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fedpca.readers.stamps import Stamps

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import NDArray


class Dataset(ABC):
    kind: ClassVar[str]
    #: What to call the data in messages. It never leaves the site.
    source: str
    n_rows: int
    #: The ID and label columns, as text. They never leave the site.
    labels: "pl.DataFrame | None"
    #: Of the files that are read again for each product. Check them before and after using it.
    stamps = Stamps()

    @abstractmethod
    def digest(self) -> bytes:
        """A checksum of all that the answers depend on."""

    @abstractmethod
    def with_rows(self, rows: "NDArray[Any]") -> Self:
        """Some of the rows, in rising order."""

    @property
    @abstractmethod
    def ids(self) -> "pl.DataFrame | None":
        """The labels that say who a row is."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines that tell a person how the data was read."""

    @property
    def id_column(self) -> str | None:
        """The one label by which a person is looked up."""
        return None

    def left_out(self) -> dict[str, int | list[str]]:
        """What the reader left out, apart from variants: counts or names, by reason."""
        return {}

    def within(self, min_nonzero: int) -> Self:
        """As a site with this limit on rare values offers it to a study."""
        return self
