"""Opens whatever a user passes as data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedpca.readers.forks import refuse_if_forked
from fedpca.readers.genotypes.formats import genotype_files
from fedpca.readers.genotypes.options import GenotypeOptions
from fedpca.readers.stamps import Stamps
from fedpca.readers.tables.options import TableOptions
from fedpca_common.errors import InputError

if TYPE_CHECKING:
    from fedpca.readers.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions, GenotypeOptions):
    """How to read a site's data. These settings stay at the site."""


def open_dataset(data: object, options: ReadOptions, *, stays_here: bool = False) -> "Dataset":
    """`data` is a path, an object in memory, or a dataset that is already open.

    Unless it `stays_here`, its features must not be named like people.
    """
    from fedpca.readers.dataset import Dataset

    refuse_if_forked(data)
    if isinstance(data, Dataset):
        data.stamps.check()
        return data
    if paths := genotype_files(data):
        from fedpca.readers.genotypes.cohort import Cohort

        stamps = Stamps(paths)
        cohort = Cohort(data, paths, options)
        cohort.stamps = stamps.keep((".bed",))
        return cohort
    for name in ("extract", "keep", "remove"):
        if getattr(options, name):
            raise InputError(
                f"--{name} applies only to genotypes.",
                "Leave it out, or pass a .bed, .pgen, .bgen, VCF or BCF file.",
            )
    from fedpca.readers.tables.orientation import check_orientation
    from fedpca.readers.tables.readers import open_table

    table = open_table(data, options)
    if not stays_here:
        check_orientation(table, options)
    return table
