"""From sheets to a table: give each column its role, parse the rows once, and keep them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from fedpca.matrices.blocks import dense_matrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import Spill, StreamedMatrix
from fedpca.readers.tables import non_samples
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.frames import are_names
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import Role, roles_by_name
from fedpca.readers.tables.sheets import Batch, Sheet, is_text, word_cells
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_keys, positional_names
from fedpca_common.linalg.eigensolver import is_narrow


class LateText(Exception):
    """Columns that were empty in the first rows turn out to hold text."""


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of a table's first sheet, and their roles."""

    source: str
    names: list[str]
    roles: list[Role]
    #: The columns whose role neither their name nor an option has settled.
    open: frozenset[int]

    @classmethod
    def of(cls, sheet: Sheet, options: TableOptions) -> Self:
        roles, settled = [], roles_by_name(sheet.names, options)
        for j, role in enumerate(settled):
            by_cells = Role.TEXT if j in sheet.text_columns else sheet.codes.get(j, Role.FEATURE)
            roles.append(role or (Role.INDEX if j in sheet.index_columns else by_cells))
        return cls(
            sheet.source, sheet.names, roles, frozenset(j for j, r in enumerate(settled) if not r)
        )

    @property
    def features(self) -> list[int]:
        return [j for j, role in enumerate(self.roles) if role is Role.FEATURE]

    @property
    def labels(self) -> list[int]:
        return [j for j, role in enumerate(self.roles) if role.is_label]

    def with_role(self, columns: Sequence[int], role: Role) -> Self:
        chosen = set(columns)
        return replace(self, roles=[role if j in chosen else r for j, r in enumerate(self.roles)])

    def locate(self, sheet: Sheet) -> tuple[list[int], list[int]]:
        """Where another part has the features and the labels."""
        places = defaultdict[str, list[int]](list)
        keys, their_keys = feature_keys(self.names), feature_keys(sheet.names)
        for j, key in enumerate(their_keys):
            places[key].append(j)
        own, theirs = Counter(keys), Counter(their_keys)
        if own != theirs:
            raise InputError(
                f"{sheet.source} and {self.source} differ in the columns "
                f"{some_of(list((own - theirs) + (theirs - own)))}.",
                "Give every part the same columns, and keep other files out of the folder.",
            )
        order = [places[key].pop(0) for key in keys]
        return [order[j] for j in self.features], [order[j] for j in self.labels]

    def batches(self, sheets: Sequence[Sheet]) -> Iterator[Batch]:
        """Rows with no stray word among their features."""
        features = self.features
        unseen = np.flatnonzero([j in self.open for j in features])
        for sheet in sheets:
            for batch in sheet.batches(*self.locate(sheet)):
                if batch.words is not None and batch.text is not None:
                    suspects = unseen[batch.words[:, unseen].any(axis=0)]
                    late = [features[j] for j in suspects if is_text(batch.text.to_series(j))]
                    if late:
                        raise LateText(*late)
                    row, j = map(int, divmod(batch.words.argmax(), len(features)))
                    name = self.names[features[j]]
                    raise sheet.stray_word(batch.rows[row], name, batch.text[row, j])
                unseen = unseen[np.isnan(batch.numbers[:1, unseen]).all(axis=0)]
                unseen = unseen[np.isnan(batch.numbers[:, unseen]).all(axis=0)]
                if len(batch.rows):
                    names = map(str, self.labels)
                    renamed = dict(zip(batch.labels.columns, names, strict=True))
                    yield replace(batch, labels=batch.labels.rename(renamed))

    def finish(self, sheet: Sheet, parts: list[pl.DataFrame], rows: Array) -> "Finished":
        """Name the labels, and check all their rows, since only the first ones were judged."""
        labels = pl.concat(parts) if parts and self.labels else pl.DataFrame()
        columns, blank, taken = list[pl.Series](), [], set[str]()
        for j, column in zip(self.labels, labels, strict=False):
            name = self.names[j]
            if not name and not column.str.strip_chars().str.len_bytes().sum():
                blank.append(j)
                continue
            if self.roles[j] is Role.TEXT and j not in sheet.typed_columns:
                words, numbers = word_cells(column)
                if words.any() and numbers.any() and not is_text(column):
                    row = words.arg_true()[0]
                    raise sheet.stray_word(rows[row], name, column[row])
            if not columns:
                non_samples.refuse_named_total(sheet.source, column, rows)
            name = name if name and not name.startswith("__index_level_") else "row"
            while name in taken:
                name += "_"
            taken.add(name)
            columns.append(column.alias(name))
        layout = self.with_role(blank, Role.BLANK)
        return Finished(layout, pl.DataFrame(columns) if columns else None)


@dataclass(frozen=True)
class Finished:
    layout: ColumnRoles
    labels: pl.DataFrame | None

    def cells(self, sheet: Sheet, matrix: Matrix, options: TableOptions) -> Contents:
        layout, labels = self.layout, self.labels
        names = [layout.names[j] for j in layout.features]
        others = [
            pair
            for pair in zip(layout.names, layout.roles, strict=True)
            if pair[1] is not Role.FEATURE
        ]
        counted = all(name.removeprefix("column_").isdecimal() for name in names)
        named = sheet.named or not counted
        if not options.transpose:
            return Contents(matrix, names, named, labels, others, sheet.note)
        samples = pl.DataFrame({"sample": names}) if named else None
        note = f"{sheet.note}, transposed"
        if labels is None:
            return Contents(matrix, positional_names(matrix.shape[1]), False, samples, others, note)
        roles = [layout.roles[j] for j in layout.labels]
        naming = roles.index(Role.CHOSEN) if Role.CHOSEN in roles else 0
        features = labels.to_series(naming).fill_null("").to_list()
        contents = Contents(matrix, features, are_names(features), samples, others, note)
        return contents.with_distinct_names()


class RowBuffer:
    """Keeps parsed rows in memory while they fit, and else all of them in a temporary file."""

    def __init__(self, width: int, dtype: DTypeLike, memory: int) -> None:
        self._width, self._dtype, self._memory = width, np.dtype(dtype), memory
        self._blocks = list[Array]()
        self._spill: Spill | None = None
        self._height = 0

    def add(self, block: Array) -> None:
        self._blocks.append(block.astype(self._dtype, copy=False))
        self._height += len(block)
        # Parsing and the products need room too.
        if self._height * self._width * self._dtype.itemsize > self._memory * 3 // 4:
            self._spill = self._spill or Spill()
            while self._blocks:
                self._spill.append(self._blocks.pop(0))

    def matrix(self, transpose: bool) -> Matrix:
        shape, blocks = (self._height, self._width), self._blocks
        if self._spill:
            view = partial(self._spill.view, shape, self._dtype)
            return StreamedMatrix.sliced(lambda: view().T if transpose else view(), self._memory)
        if len(blocks) > 1 and is_narrow(self._width, 1) and self._width and not transpose:
            # Few passes are needed, so joining the blocks would cost more than it saves.
            loaders = [partial(np.asarray, block) for block in blocks]
            return StreamedMatrix(loaders, list(map(len, blocks)), self._width, self._dtype)
        if len(blocks) == 1:
            whole = blocks[0]
        else:
            whole, end = np.empty(shape, self._dtype), self._height
            while blocks:
                block = blocks.pop()
                whole[end - len(block) : end], end = block, end - len(block)
        return dense_matrix(whole.T if transpose else whole)


def assemble(sheets: Sequence[Sheet], options: TableOptions) -> Contents:
    """The rows of all the sheets, which have the same columns."""
    layout = ColumnRoles.of(sheets[0], options)
    while True:
        try:
            return _read(layout, sheets, options)
        except LateText as late:
            layout = layout.with_role(late.args, Role.TEXT)


def _read(layout: ColumnRoles, sheets: Sequence[Sheet], options: TableOptions) -> Contents:
    single = all(sheet.is_single(layout.locate(sheet)[0]) for sheet in sheets)
    store = RowBuffer(
        len(layout.features), np.float32 if single else np.float64, options.memory_bytes
    )
    labels, rows, limits = [], [np.empty(0, np.int64)], 0
    foot, foot_rows, last = np.empty((0, len(layout.features))), rows[0], -non_samples.FOOT_ROWS
    for batch in layout.batches(sheets):
        foot = np.vstack([foot, batch.numbers[last:]])[last:]
        foot_rows = np.append(foot_rows, batch.rows[last:])[last:]
        store.add(batch.numbers)
        limits += batch.limits
        if layout.labels:
            labels.append(batch.labels)
            rows.append(batch.rows)
    finished = layout.finish(sheets[0], labels, np.concatenate(rows))
    cells = finished.cells(sheets[0], store.matrix(options.transpose), options)
    if layout.features and len(foot) and not options.transpose:
        non_samples.refuse_sum(sheets[-1].source, cells.matrix, foot, foot_rows)
        if finished.labels is not None:
            non_samples.refuse_note(sheets[-1].source, finished.labels, foot, foot_rows)
    remarks = [*sheets[0].remarks, *cells.remarks]
    if limits:
        remarks.append(
            f"Cells that give only a limit: {limits:,}. Each <x was read as x/2, and each >x as x."
        )
    return replace(cells, remarks=remarks)
