"""How a graph is read."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fedpca.readers.opening import TextOptions
from fedpca_common.options import Help, check_options


@dataclass(frozen=True, kw_only=True)
class GraphOptions(TextOptions):
    header: Annotated[
        bool | None,
        Help(
            "Whether an edge list starts with column names. Default: seen from the file.",
            ("--header/--no-header",),
        ),
    ] = None
    weight: Annotated[
        str | None,
        Help(
            "The column or edge attribute with the weights. Default: the one named weight, "
            "or else the only one with numbers.",
            metavar="NAME",
        ),
    ] = None
    unweighted: Annotated[bool, Help("Count every edge once, whatever its weight.")] = False
    two_mode: Annotated[
        bool, Help("Sources and targets are different nodes even where their names are the same.")
    ] = False
    sheet: Annotated[str | None, Help("A workbook's sheet with the edges.", metavar="NAME")] = None
    similar_names: Annotated[
        Literal["stop", "merge", "keep"],
        Help("What to do where names in an edge list differ only in case or a final period."),
    ] = "stop"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_options(self)
