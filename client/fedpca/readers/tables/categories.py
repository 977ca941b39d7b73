"""--categorical: a column becomes one feature of 0 and 1 for each of its levels.

A level's name leaves the site, and says that somebody here has it. Its covariances would give away
the rows of the few who have it, and so would those of all the other levels together. So a level
that few people at this site share is not named, and its cells count as missing.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fedpca.matrices.blocks import Block, as_block, block_matrix
from fedpca.matrices.dense import DenseMatrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.sparse import SparseMatrix
from fedpca.matrices.streamed import Loader, StreamedMatrix
from fedpca.matrices.transformed import cells_of, with_columns
from fedpca.readers.tables.cells import MISSING
from fedpca.readers.tables.contents import Category, Contents
from fedpca.readers.tables.identifiers import id_column
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import Role
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_key, level_name, named_like
from fedpca_common.limits import MAX_LEVELS

# "None" is a treatment as often as it is a gap.
_MISSING = MISSING - {"None"}
_WHOLE = re.compile(r"(-?\d+)\.0*")


def read_categories(source: str, contents: Contents, options: TableOptions) -> Contents:
    columns, memory = options.categorical, options.memory_bytes
    contents = _without_codes(_as_labels(contents, columns, memory), options)
    return with_categories(source, contents, columns, options.least_common, memory)


def _without_codes(contents: Contents, options: TableOptions) -> Contents:
    """A number that --missing-code names is no level."""
    if contents.labels is None or not options.codes:
        return contents
    names, columns = contents.labels.columns, contents.labels.get_columns()
    for j in {j for found in named_like(options.categorical, names) for j in found}:
        codes = [
            code for name, code in options.codes if not name or j in named_like([name], names)[0]
        ]
        cells = columns[j].alias("").cast(pl.String)
        coded = cells.str.strip_chars().cast(pl.Float64, strict=False).is_in(codes)
        columns[j] = cells.set(coded.fill_null(False), None).alias(names[j])
    return replace(contents, labels=pl.DataFrame(columns))


def _as_labels(contents: Contents, columns: Sequence[str], memory: int) -> Contents:
    """Turn those of the columns that were read as numbers into text."""
    places = sorted({j for found in named_like(columns, contents.features) for j in found})
    if not places:
        return contents
    cells = cells_of(with_columns(contents.matrix, np.array(places), memory))
    texts = pl.DataFrame(
        pl.Series(contents.features[j], column).fill_nan(None).cast(str).str.strip_suffix(".0")
        for j, column in zip(places, cells.T, strict=True)
    )
    kept = np.delete(np.arange(len(contents.features)), places)
    return replace(
        contents,
        matrix=with_columns(contents.matrix, kept, memory)
        if kept.size
        else _no_numbers(len(cells)),
        features=[contents.features[j] for j in kept],
        labels=texts if contents.labels is None else contents.labels.with_columns(texts),
        others=[*contents.others, *((name, Role.CATEGORY) for name in texts.columns)],
    )


def with_categories(
    source: str, contents: Contents, columns: Sequence[str], least: int, memory: int
) -> Contents:
    """Add the levels that `least` people have. A name that fits no label is passed over."""
    contents, labels = _without_levels(contents, memory), contents.labels
    known = [] if labels is None else labels.columns
    names = [known[j] for j in sorted({j for found in named_like(columns, known) for j in found})]
    if labels is None or not names:
        return contents
    others = [(name, Role.CATEGORY if name in names else role) for name, role in contents.others]
    contents = replace(contents, others=others)
    people, categories = _people(contents, labels, names), []
    for name in names:
        levels, which = _levels(labels[name])
        holders = people.with_columns(level=which).group_by("level").n_unique()
        counts = holders.select("level", pl.min_horizontal(people.columns)).iter_rows()
        held = tuple(sorted(levels[at] for at, count in counts if at >= 0 and count >= least))
        hidden = int(
            np.isin(which, [n for n, level in enumerate(levels) if level not in held]).sum()
        )
        categories.append(Category(name, held, held, hidden))
    if (count := sum(len(each.levels) for each in categories)) > MAX_LEVELS:
        raise InputError(
            f"The columns of --categorical have {count:,} levels in {source}.",
            f"Merge some, so that there are {MAX_LEVELS:,} at most.",
        )
    if not count and not contents.features:
        raise InputError(
            f"{source} has no numbers, and no level of {some_of(names)} has {least} people.",
            "Merge rare levels. --min-nonzero is this site's limit.",
        )
    return _expanded(contents, categories, memory)


def with_levels(contents: Contents, levels: Mapping[str, Sequence[str]], memory: int) -> Contents:
    """With the levels of a study, which this site may lack. Its own rare ones stay missing."""
    wanted = {feature_key(column): tuple(each) for column, each in levels.items()}
    categories = [
        each._replace(levels=wanted.get(feature_key(each.column), each.levels))
        for each in contents.categories
    ]
    return _expanded(_without_levels(contents, memory), categories, memory)


def with_all_levels(
    source: str, contents: Contents, levels: Mapping[str, Sequence[str]], memory: int
) -> Contents:
    """With the levels of a model. Nothing leaves, so rare ones count. Unknown ones are missing."""
    contents = _as_labels(_without_levels(contents, memory), list(levels), memory)
    labels, categories = pl.DataFrame() if contents.labels is None else contents.labels, []
    for (column, known), found in zip(
        levels.items(), named_like(list(levels), labels.columns), strict=True
    ):
        if not found:
            raise InputError(f"{source} lacks the column {some_of([column])}.", "Add it.")
        own, _ = _levels(labels.to_series(found[0]))
        if {"0", "1"} >= set(own) and own and not set(own) & set(known):
            raise InputError(
                f"Column {some_of([column])} of {source} was read as 0 and 1, and the model has "
                f"the levels {some_of(list(known))}.",
                "Name it with --categorical, as in the study.",
            )
        categories.append(Category(labels.columns[found[0]], tuple(known), tuple(known), 0))
    return _expanded(contents, categories, memory)


def _levels(column: pl.Series) -> tuple[list[str], Array]:
    """The levels, and each cell's place among them or -1. Case and outer spaces do not count."""
    column = column.alias("").cast(pl.String).fill_null("")
    spellings, levels, places = column.unique().sort(), list[str](), dict[str, int]()
    codes = []
    for spelling in spellings:
        text = whole[1] if (whole := _WHOLE.fullmatch(spelling.strip())) else spelling.strip()
        if text not in _MISSING and places.setdefault(feature_key(text), len(levels)) == len(
            levels
        ):
            levels.append(text)
        codes.append(-1 if text in _MISSING else places[feature_key(text)])
    return levels, np.array(codes)[column.cast(pl.Enum(spellings)).to_physical().to_numpy()]


def _people(contents: Contents, labels: pl.DataFrame, categorical: list[str]) -> pl.DataFrame:
    """Columns in which one person's visits, or a row that was entered twice, have one value."""
    n, d = contents.matrix.shape
    columns = {"row": pl.int_range(n, eager=True)}
    rest = pl.DataFrame([column for column in labels if column.name not in categorical])
    if name := id_column(rest, contents.named_as(Role.CHOSEN)):
        columns["id"] = (
            labels[name].alias("").cast(pl.String).fill_null(columns["row"].cast(pl.String))
        )
    if d:
        weights = np.random.default_rng(0).uniform(1, 2, (d, 1))
        sums = pl.Series(contents.matrix.times(weights, np.zeros(d))[:, 0]).round_sig_figs(12)
        # With few different rows, equal ones are so by chance.
        if sums.n_unique() > n / 4:
            columns["content"] = sums
    return pl.DataFrame(columns)


def _no_numbers(n_rows: int) -> Matrix:
    return DenseMatrix(np.empty((n_rows, 0)))


def _without_levels(contents: Contents, memory: int) -> Contents:
    if not contents.categories:
        return contents
    width = len(contents.features) - sum(len(each.levels) for each in contents.categories)
    matrix = contents.matrix
    matrix = (
        with_columns(matrix, np.arange(width), memory) if width else _no_numbers(matrix.shape[0])
    )
    return replace(contents, matrix=matrix, features=contents.features[:width], categories=())


def _expanded(contents: Contents, categories: Sequence[Category], memory: int) -> Contents:
    assert contents.labels is not None
    codes = []
    for each in categories:
        held = set(map(feature_key, each.held))
        place = {key: at for at, key in enumerate(map(feature_key, each.levels)) if key in held}
        own, which = _levels(contents.labels[each.column])
        codes.append(np.array([*(place.get(feature_key(level), -1) for level in own), -1])[which])
    widths = [len(each.levels) for each in categories]
    names = [level_name(each.column, level) for each in categories for level in each.levels]
    return replace(
        contents,
        matrix=_widened(contents.matrix, np.column_stack(codes), widths, memory),
        features=[*contents.features, *names],
        named=True,
        categories=categories,
    )


def _widened(matrix: Matrix, codes: Array, widths: Sequence[int], memory: int) -> Matrix:
    width = matrix.shape[1] + sum(widths)
    if isinstance(matrix, DenseMatrix | SparseMatrix):
        block, row_bytes = matrix.array, 8 * (matrix.array.size // len(codes) + sum(widths) + 1)
        if row_bytes * len(codes) <= memory // 2:
            return block_matrix(_beside(lambda: block, codes, widths))
        matrix = StreamedMatrix.sliced(lambda: block, memory, row_bytes)
    if not isinstance(matrix, StreamedMatrix):
        raise InputError(
            "--categorical does not work on data that Dask holds.",
            "Make the columns of 0 and 1 yourself, or read the data on this machine.",
        )
    pieces = zip(matrix.loaders, np.split(codes, np.cumsum(matrix.heights)[:-1]), strict=True)
    loaders = [partial(_beside, load, part, widths) for load, part in pieces]
    return StreamedMatrix(
        loaders, matrix.heights, width, np.promote_types(matrix.dtype, np.float32)
    )


def _beside(load: Loader, codes: Array, widths: Sequence[int]) -> Block:
    block = load()
    dtype = np.promote_types(block.dtype, np.float32)
    levels = np.hstack(
        [
            np.where(code[:, None] < 0, np.nan, code[:, None] == np.arange(width)).astype(dtype)
            for code, width in zip(codes.T, widths, strict=True)
        ]
    )
    if isinstance(block, np.ndarray):
        return np.hstack([block, levels], dtype=dtype)
    from scipy import sparse

    return as_block(sparse.hstack([block, sparse.csr_array(levels)], "csr"))
