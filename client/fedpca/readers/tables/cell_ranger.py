"""What Cell Ranger writes: genes by cells, in a folder of three files or in one .h5 file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.transformed import with_columns
from fedpca.readers.opening import open_text
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.options import TableOptions
from fedpca_common.errors import InputError, some_of

_GENES = "Gene Expression"
# GEO puts a sample's accession before each name.
_MEMBER = re.compile(r"(.*?)(matrix\.mtx|(?:barcodes|features|genes)\.(?:tsv|txt))(?:\.gz)?")


@dataclass(frozen=True)
class Sample:
    name: str
    matrix: Path
    barcodes: Path
    features: Path


def find_samples(paths: Sequence[Path]) -> list[Sample]:
    """The triples among these files. Beside filtered cells, the raw droplets are passed over."""
    groups = dict[tuple[Path, str], dict[str, Path]]()
    for path in paths:
        if match := _MEMBER.fullmatch(path.name):
            kind = match[2].split(".")[0].replace("genes", "features")
            groups.setdefault((path.parent, match[1]), {})[kind] = path
    # A series may have one list of features for all its samples.
    shared = next((files for files in groups.values() if files.keys() == {"features"}), {})
    samples = [
        Sample(prefix.strip("_.-") or folder.name, **(shared | files))
        for (folder, prefix), files in groups.items()
        if len(shared | files) == 3
    ]
    raw = re.compile(r"raw_(feature|gene)_bc_matri")
    return [sample for sample in samples if not raw.search(str(sample.matrix))] or samples


def name_cells(sample: Sample, matrix: Matrix, options: TableOptions) -> Contents:
    def rows(path: Path, count: int) -> list[list[str]]:
        with open_text(path, options.encoding) as text:
            lines = islice(iter(lambda: text.readline(2**12), ""), count + 100)
            return [line.rstrip("\n").split("\t") for line in lines if line.strip()]

    barcodes, genes = map(rows, (sample.barcodes, sample.features), matrix.shape)
    if matrix.shape != (len(barcodes), len(genes)):
        raise InputError(
            f"{sample.matrix} has {matrix.shape[1]:,} genes and {matrix.shape[0]:,} cells, and the "
            "files beside it name other numbers of them.",
            "Get a fresh copy of the folder.",
        )
    contents = _cells(matrix, [row[0] for row in barcodes], [row[0] for row in genes], "folder")
    return genes_only(contents, [row[2] if row[2:] else _GENES for row in genes], options)


def read_h5(path: Path, file: Any, options: TableOptions) -> Contents:
    """Since version 3 the group is called matrix, and before it is named after the genome."""
    from fedpca.readers.tables.sparse_files import read_compressed

    groups = [group for group in file.values() if hasattr(group, "keys") and "barcodes" in group]
    if len(groups) != 1:
        raise InputError(
            f"{path} is an HDF5 file, but neither AnnData nor a Cell Ranger matrix of one genome.",
            "Pass filtered_feature_bc_matrix.h5, or save the data as .h5ad.",
        )
    (group,) = groups

    def names(key: str) -> list[str]:
        return list(group[key].asstr("utf-8")[:])

    genes, cells = map(int, group["shape"])
    matrix = read_compressed(
        str(path), group, (cells, genes), True, replace(options, transpose=False)
    )
    if "features" not in group:
        return _cells(matrix, names("barcodes"), names("genes"), ".h5 file")
    contents = _cells(matrix, names("barcodes"), names("features/id"), ".h5 file")
    return genes_only(contents, names("features/feature_type"), options)


def _cells(matrix: Matrix, barcodes: list[str], genes: list[str], form: str) -> Contents:
    import polars as pl

    if matrix.shape != (len(barcodes), len(genes)):
        raise ValueError("its names do not fit its shape")
    labels = pl.DataFrame({"barcode": barcodes})
    contents = Contents(matrix, genes, True, labels, [], f"a Cell Ranger {form}", subset=True)
    return contents.with_distinct_names()


def genes_only(contents: Contents, kinds: Sequence[str], options: TableOptions) -> Contents:
    """Antibodies, guides and peaks are counted on other scales, and would swamp the genes."""
    is_gene = np.array([kind == _GENES for kind in kinds])
    if is_gene.all() or not is_gene.any():
        return contents
    remark = (
        f"Only genes were read. Features of the type {some_of(sorted(set(kinds) - {_GENES}))} were "
        f"left out: {int((~is_gene).sum()):,}."
    )
    return replace(
        contents,
        matrix=with_columns(contents.matrix, np.flatnonzero(is_gene), options.memory_bytes),
        features=list(compress(contents.features, is_gene)),
        remarks=[*contents.remarks, remark],
    )
