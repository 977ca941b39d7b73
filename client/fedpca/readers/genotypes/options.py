"""How to read genotypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fedpca.readers.opening import SharedOptions, listed
from fedpca_common.options import Help


@dataclass(frozen=True, kw_only=True)
class GenotypeOptions(SharedOptions):
    extract: Annotated[
        Sequence[str],
        Help(
            "Genotypes: use only the variant IDs or regions in this file. Repeat for more.",
            metavar="FILE",
        ),
    ] = ()
    keep: Annotated[
        Sequence[str],
        Help(
            "Genotypes: use only the people in this file, as FID IID or IID. Repeat for more.",
            metavar="FILE",
        ),
    ] = ()
    remove: Annotated[
        Sequence[str],
        Help("Genotypes: leave out the people in this file. Repeat for more.", metavar="FILE"),
    ] = ()
    uncorrected: Annotated[
        bool,
        Help(
            "Genotypes, in a projection: do not correct for shrinkage and missing calls. "
            "Use it for people who were in the study."
        ),
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("extract", "keep", "remove"):
            object.__setattr__(self, name, listed(getattr(self, name) or ()))
