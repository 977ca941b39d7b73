"""How to read a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from fedpca.readers.opening import SharedOptions, TextOptions, listed
from fedpca_common.errors import InputError, some_of
from fedpca_common.limits import LEAST_COMMON
from fedpca_common.options import Help


@dataclass(frozen=True, kw_only=True)
class TableOptions(SharedOptions, TextOptions):
    #: Whether a table must have every column that the options name. Where one set of options
    #: serves several tables, the caller checks `Table.unmatched` across them.
    strict: ClassVar[bool] = True
    #: How many people must share a level of --categorical. A study applies its site's own limit.
    least_common: ClassVar[int] = LEAST_COMMON

    id: Annotated[
        Sequence[str],
        Help("A column that is a label, whatever it holds. Repeat for more.", metavar="COLUMN"),
    ] = ()
    numeric: Annotated[
        Sequence[str],
        Help("A column that is a feature, though it is named like an ID.", metavar="COLUMN"),
    ] = ()
    categorical: Annotated[
        Sequence[str],
        Help("A column whose categories are features, weighted as in FAMD.", metavar="COLUMN"),
    ] = ()
    missing_code: Annotated[
        Sequence[str],
        Help(
            "A number that stands for a missing cell, in one column or in all. Repeat for more.",
            metavar="[COLUMN=]VALUE",
        ),
    ] = ()
    header: Annotated[bool, Help("The first row names the columns, though it holds numbers.")] = (
        False
    )
    transpose: Annotated[bool, Help("The file has one row for each feature.")] = False
    sheet: Annotated[
        str | None,
        Help("The sheet of a workbook, or the layer of AnnData, or its raw.", metavar="NAME"),
    ] = None
    dask: Annotated[
        str | None,
        Help("Keep Parquet parts on the workers of this Dask scheduler.", metavar="ADDRESS"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        TextOptions.__post_init__(self)
        object.__setattr__(self, "id", listed(self.id))
        object.__setattr__(self, "numeric", listed(self.numeric))
        object.__setattr__(self, "categorical", listed(self.categorical))
        object.__setattr__(self, "missing_code", listed(self.missing_code))
        _ = self.codes

    @property
    def codes(self) -> list[tuple[str | None, float]]:
        """Each --missing-code's column, if it names one, and its value."""
        parts = [code.rpartition("=") for code in self.missing_code]
        try:
            return [(name or None, float(value.replace("−", "-"))) for name, _, value in parts]
        except ValueError:
            raise InputError(
                f"--missing-code is {some_of(list(self.missing_code))}.",
                "Give a number, such as -999, or a column and a number, such as chol=0.",
            ) from None
