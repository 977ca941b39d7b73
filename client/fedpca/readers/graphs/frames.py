"""Data frames of pandas and polars. Their columns are chosen as those of a file are."""

from typing import Any

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import Listing, choose_weight, named_ends, weight_notes
from fedpca.readers.graphs.node_columns import (
    check_one_mode,
    column_notes,
    holds_weights,
    node_columns,
)
from fedpca.readers.graphs.objects import as_numbers, from_array, number_nodes
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.tables.cells import is_word
from fedpca.readers.tables.frames import pandas_columns
from fedpca.readers.tables.header import HEAD_ROWS

_SOURCE = "the data frame"


def from_frame(frame: Any, options: GraphOptions) -> Listing:
    names, (height, width) = list(map(str, frame.columns)), frame.shape
    if not height or width < 2:
        return from_array(np.asarray(frame), options)
    if not named_ends(names) and (width > 3 or width == height):
        words = sum(isinstance(cell, str) and is_word(cell) for cell in np.asarray(frame[:1]).flat)
        if words < 2:
            return from_array(np.asarray(frame), options)
    columns = [frame[name] for name in frame.columns]
    samples = [_text(column.head(HEAD_ROWS)).fill_null("").to_list() for column in columns]
    ends = node_columns(
        _SOURCE, names, samples, lambda js: [_text(columns[j]) for j in js], options
    )
    nodes, positions = number_nodes(np.column_stack([columns[j].to_numpy() for j in ends]))
    others = {names[j]: j for j in range(width) if j not in ends}
    numeric = {name: holds_weights(name, samples[j], j < min(ends)) for name, j in others.items()}
    weight, weights = choose_weight(numeric, options), None
    if weight is not None:
        weights = as_numbers(columns[others[weight]].to_numpy(), f"The weights in {weight!r}")
    titles = [names[j] for j in ends]
    notes = column_notes(titles, [name for name in others if name != weight])
    notes += weight_notes(weight, weights)
    notes += [] if options.two_mode else check_one_mode(_SOURCE, titles, nodes, positions)
    return Listing(nodes, positions[:, 0], positions[:, 1], weights, notes)


def _text(column: Any) -> pl.Series:
    if not isinstance(column, pl.Series):
        column = pandas_columns(column.to_frame())[1][:, -1]
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series([None] * len(column), dtype=pl.String)
    return pl.Series(column).cast(pl.String)
