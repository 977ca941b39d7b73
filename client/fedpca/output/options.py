"""How to save a result."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated

from fedpca.readers.genotypes.formats import genotype_files
from fedpca_common.errors import InputError, needs_extra
from fedpca_common.options import Help


@dataclass(frozen=True, kw_only=True)
class SaveOptions:
    overwrite: Annotated[
        bool, Help("Replace an earlier result. Other files in its folder stay.")
    ] = False
    color_by: Annotated[
        str | None, Help("The label column that colours the score plot.", metavar="COLUMN")
    ] = None
    labels: Annotated[
        str | None,
        Help("A table of IDs and labels, for scores.csv and the report's colours.", metavar="FILE"),
    ] = None
    reference: Annotated[
        str | None,
        Help("A panel to project. Each row gets one of its groups, or none.", metavar="FILE"),
    ] = None
    reference_labels: Annotated[
        str | None, Help("A table of the panel's IDs and groups.", metavar="FILE")
    ] = None
    anndata: Annotated[
        bool, Help("Also write pca.h5ad for scanpy: the result, in a copy of an .h5ad input.")
    ] = False
    report: Annotated[
        bool, Help("Write report.html and the figures.", ("--report/--no-report",))
    ] = True

    def __post_init__(self) -> None:
        if bool(self.reference) != bool(self.reference_labels):
            raise InputError("--reference and --reference-labels go together.", "Give both.")
        panel = next(iter(genotype_files(self.reference)), self.reference)
        for path in (self.labels, self.reference_labels, panel):
            if path and not Path(path).exists():
                raise InputError(f"{path} is missing.", "Check the path.")
        if self.anndata:
            with needs_extra("h5ad", "--anndata"):
                import_module("anndata")
