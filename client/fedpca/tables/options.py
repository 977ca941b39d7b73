"""How to read a table."""

from dataclasses import dataclass
from typing import Annotated

from fedpca.reading import SharedOptions
from fedpca_common.options import Help


@dataclass(frozen=True, kw_only=True)
class TableOptions(SharedOptions):
    header: Annotated[bool, Help("The first row names the columns, though it holds numbers.")] = (
        False
    )
