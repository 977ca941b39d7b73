"""Reads the cells that --missing-code names as missing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedpca.matrices.blocks import Block
from fedpca.matrices.transformed import with_cells
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.options import TableOptions
from fedpca_common.arrays import Array
from fedpca_common.feature_names import named_like


def without_codes(contents: Contents, options: TableOptions) -> Contents:
    codes = []
    for name, value in options.codes:
        named = np.full(len(contents.features), name is None)
        named[named_like([name], contents.features)[0] if name else []] = True
        codes.append((named, value))
    if not (codes and all(contents.matrix.shape)):
        return contents
    matrix = with_cells(contents.matrix, partial(_blank, codes), options.memory_bytes)
    count = int((contents.matrix.moments.count - matrix.moments.count).sum())
    remark = f"Cells that --missing-code made missing: {count:,}."
    return replace(contents, matrix=matrix, remarks=[*contents.remarks, remark])


def _blank(codes: Sequence[tuple[Array, float]], block: Block) -> Block:
    if not isinstance(block, np.ndarray) and any(value == 0 for _, value in codes):
        block = block.toarray()
    block = block.astype(np.promote_types(block.dtype, np.float32))
    for named, value in codes:
        if isinstance(block, np.ndarray):
            block[(block == value) & named] = math.nan
        else:
            block.data[(block.data == value) & named[block.indices]] = math.nan
    return block
