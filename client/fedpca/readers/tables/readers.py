"""Opens any table, and applies the options that name its columns."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedpca.matrices.transformed import with_columns
from fedpca.readers.forks import refuse_if_forked
from fedpca.readers.stamps import Stamps
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.files import data_files, open_path
from fedpca.readers.tables.missing_codes import without_codes
from fedpca.readers.tables.objects import open_object
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import Role, chosen_roles
from fedpca.readers.tables.table import Table
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_key


def open_table(data: object, options: TableOptions) -> Table:
    refuse_if_forked(data)
    # Categories are read as text, like IDs, unless they are rows of the file.
    as_text = () if options.transpose else options.categorical
    reading = replace(options, id=[*options.id, *as_text])
    if isinstance(data, str | os.PathLike):
        stamps = Stamps(data_files(Path(data)))
        source, contents = str(data), open_path(Path(data), reading)
        reread = None if options.dask else (".npy",)
    else:
        mapped = data.filename if isinstance(data, np.memmap) and data.mode in ("r", "c") else None
        stamps, reread = Stamps([Path(mapped)] if mapped else []), None
        source, contents = open_object(data, reading)
    contents = without_codes(_apply_choices(contents, options), options)
    if options.categorical:
        from fedpca.readers.tables.categories import read_categories

        contents = read_categories(source, contents, options)
    table = Table(source, contents, options.memory_bytes)
    table.stamps = stamps.keep(reread)
    table.numeric, coded = options.numeric, [name for name, _ in options.codes if name]
    if chosen := [*options.id, *options.numeric, *options.categorical, *options.exclude, *coded]:
        labels = [] if contents.labels is None else contents.labels.columns
        known = set(map(feature_key, [*contents.features, *labels, *dict(contents.others)]))
        table.unmatched = [name for name in chosen if feature_key(name) not in known]
        if table.unmatched and options.strict:
            raise no_such_column(source, table.unmatched)
    return table


def no_such_column(source: str, names: list[str]) -> InputError:
    return InputError(
        f"{source} has no column {some_of(names)}.",
        "Check the option that names it. `fedpca check DATA` lists the columns.",
    )


def _apply_choices(contents: Contents, options: TableOptions) -> Contents:
    """Apply --id and --exclude to what is a matrix already, such as an array."""
    roles = chosen_roles([*contents.features, *dict(contents.others)], options)
    places = sorted(j for j in roles if j < len(contents.features))
    gone = {j: roles[j] for j in places if roles[j] is not Role.FEATURE}
    if not gone:
        return contents
    kept = np.delete(np.arange(len(contents.features)), list(gone))
    labels, memory = contents.labels, options.memory_bytes
    for j in (j for j, role in gone.items() if role is Role.CHOSEN):
        import polars as pl

        alone = with_columns(contents.matrix, np.array([j]), memory)
        values = alone.times(np.ones((1, 1)), np.zeros(1))[:, 0]
        text = pl.Series(contents.features[j], values).cast(pl.String).str.strip_suffix(".0")
        labels = text.to_frame() if labels is None else labels.with_columns(text)
    return replace(
        contents,
        matrix=with_columns(contents.matrix, kept, memory),
        features=[contents.features[j] for j in kept],
        labels=labels,
        others=[*contents.others, *((contents.features[j], role) for j, role in gone.items())],
    )
