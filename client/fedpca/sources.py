"""Opens whatever a user passes as data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedpca.genotypes.options import GenotypeOptions
from fedpca.tables.options import TableOptions

if TYPE_CHECKING:
    from fedpca.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions, GenotypeOptions):
    """How to read a site's data. These settings stay at the site."""


def open_dataset(data: object, options: ReadOptions) -> "Dataset":
    """`data` is a path, an object in memory, or a dataset that is already open."""
    from fedpca.dataset import Dataset
    from fedpca.tables.readers import open_table

    return data if isinstance(data, Dataset) else open_table(data, options)
