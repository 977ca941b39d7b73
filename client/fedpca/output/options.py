"""How to save a result."""

from dataclasses import dataclass
from typing import Annotated

from fedpca_common.options import Help


@dataclass(frozen=True, kw_only=True)
class SaveOptions:
    overwrite: Annotated[
        bool, Help("Replace an earlier result. Other files in its folder stay.")
    ] = False
    color_by: Annotated[
        str | None, Help("The label column that colours the score plot.", metavar="COLUMN")
    ] = None
    report: Annotated[
        bool, Help("Write report.html and the figures.", ("--report/--no-report",))
    ] = True
