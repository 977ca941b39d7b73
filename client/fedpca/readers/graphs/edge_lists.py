"""Edge lists in text, workbooks and Parquet. They are tables, with the nodes as labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.readers.graphs.edge_header import (
    check_first_row,
    find_edge_header,
    sample_cells,
)
from fedpca.readers.graphs.edge_text import EdgeText
from fedpca.readers.graphs.listing import (
    ONLY_POSITIVE,
    Listing,
    choose_weight,
    in_two_modes,
    named_ends,
    weight_notes,
)
from fedpca.readers.graphs.node_columns import (
    check_one_mode,
    column_notes,
    holds_weights,
    node_columns,
)
from fedpca.readers.graphs.node_names import number_names
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.opening import format_suffix, not_text
from fedpca.readers.tables.cells import is_number, is_word
from fedpca.readers.tables.delimited import Delimited
from fedpca.readers.tables.frames import parquet_sheet, reading
from fedpca.readers.tables.non_samples import FOOT_ROWS, TOTAL, refuse_named_total
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.sheets import Sheet
from fedpca_common.arrays import Array
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError

_KONECT = re.compile(rb"% *(sym|asym|bip)\b")


def _as_table(options: GraphOptions) -> TableOptions:
    return TableOptions(encoding="utf-8", decimal=options.decimal, sheet=options.sheet)


def read_edge_list(path: Path, data: bytes, options: GraphOptions) -> Listing:
    """`data` is the file's text in UTF-8."""
    try:
        text = EdgeText(path, data)
    except pl.exceptions.ComputeError as error:
        raise not_text(path, "utf-8") from error
    if is_sif := format_suffix(path) == ".sif":
        options = replace(options, header=bool(options.header))
    find = partial(find_edge_header, header=options.header)
    sheet = Delimited(path, _as_table(options), find, text.content, text.separator)
    sheet.remarks = (*text.notes, *sheet.remarks)
    columns = _columns(sheet)
    if is_sif and len(columns) != 3:
        raise InputError(
            f"A line of {path} must have a node, the kind of link and one other node.",
            "Save it with one link on each line.",
        )
    # KONECT's third column is the weight, and its fourth a time.
    konect = _KONECT.match(data)
    columns = columns[::2] if is_sif else columns[: 3 if konect else None]
    listing = _listing(sheet, columns, options, text.foot)
    two_modes = konect and konect[1] == b"bip" and not options.two_mode
    return in_two_modes(listing) if two_modes else listing


def read_parquet(path: Path, options: GraphOptions) -> Listing:
    with reading(str(path), "Parquet"):
        check_size(0, pl.scan_parquet(path, glob=False).select(pl.len()).collect().item() // 2)
    sheet = parquet_sheet(path, _as_table(options))
    return _listing(sheet, _columns(sheet), replace(options, header=True))


def read_workbook(path: Path, options: GraphOptions) -> Listing:
    """The sheet that `--sheet` names, or else the one visible sheet that can list edges."""
    from fedpca.readers.tables.workbooks import Workbook, Worksheet

    table, find = _as_table(options), partial(find_edge_header, header=options.header)
    book, sheets, heights = Workbook(path, table), {}, {}
    with book.reading():
        for title in book.titles:
            if (cells := book.text(title)) is not None:
                heights[title] = cells.height * (cells.width > 1)
                with suppress(InputError):
                    sheets[title] = Worksheet(book, title, cells, table, find)
        named = [title for title, sheet in sheets.items() if named_ends(sheet.names)]
        # A sheet with far fewer rows is a cover or a key.
        chosen = named or [t for t, height in heights.items() if 5 * height > max(heights.values())]
        if len(chosen) != 1:
            count = "several sheets that may hold" if chosen else "no sheet with"
            raise InputError(f"{path} has {count} edges.", book.choose)
        (title,) = chosen
        # If the sheet has a fault, it is told now.
        sheet = sheets.get(title) or Worksheet(
            book, title, pl.DataFrame(book.text(title)), table, find
        )
        if book.has_several:
            sheet.remarks = (*sheet.remarks, f"The edges are from sheet {title!r}.")
        return _listing(sheet, _columns(sheet), options)


def _columns(sheet: Sheet) -> list[int]:
    """Those that can hold nodes or weights."""
    plain = [
        j
        for j, kind in enumerate(sheet.sample.dtypes)
        if not (kind.is_nested() or sheet.names[j].startswith("__index_level_"))
    ]
    used = [j for j in plain if (sheet.named and sheet.names[j]) or any(sample_cells(sheet, j))]
    if len(used := used if used[1:] else plain) < 2:
        raise InputError(f"{sheet.source} has no two columns of nodes.", "Check the file.")
    return used


def _listing(
    sheet: Sheet, columns: list[int], options: GraphOptions, foot: Sequence[str] = ()
) -> Listing:
    """`foot` has the remarks that were cut off below the sheet."""
    samples = {j: [cell.strip() for cell in sample_cells(sheet, j)] for j in columns}

    def read(wanted: list[int]) -> list[pl.Series]:
        batches = sheet.batches([], [columns[at] for at in wanted])
        return pl.concat(batch.labels for batch in batches).get_columns()

    names = [sheet.names[j] for j in columns]
    chosen = node_columns(sheet.source, names, list(samples.values()), read, options)
    labels = [columns[at] for at in chosen]
    titles = [sheet.names[j] for j in labels]
    others = {sheet.names[j]: j for j in columns if j not in labels}
    numeric = {name: holds_weights(name, samples[j], j < min(labels)) for name, j in others.items()}
    weight = choose_weight(numeric, options)
    edges, remarks = _edges(sheet, labels, None if weight is None else others[weight])
    ends = edges.select("source", "target").fill_null("")
    nodes, positions, notes = number_names(
        sheet.source, ends, sheet.notation, options.similar_names
    )
    if nodes[:1] == [""]:
        row = edges[int(positions.min(axis=1).argmin()), "row"]
        raise InputError(f"{sheet.source}, row {row}, lacks one of its two nodes.", "Correct it.")
    if options.header is None and len(ends):
        check_first_row(sheet, titles, ends, nodes)
    for remark in (remarks := [*remarks, *foot]):
        if any(re.split(mark, remark)[0].strip() in nodes for mark in (r"[\t;|,]", " ")):
            raise InputError(
                f"{sheet.source} ends with {remark[:60]!r}, which has a node but is no whole edge.",
                "Correct the row, or remove it if it is a note.",
            )
    if remarks:
        notes.append(f"Lines skipped below the edges: {len(remarks)}, as {remarks[0][:60]!r}.")
    weights = None if weight is None else _weights(sheet, edges)
    notes += column_notes(titles, [name for name in others if name != weight])
    notes = [*sheet.remarks, *notes, *weight_notes(weight, weights)]
    notes += [] if options.two_mode else check_one_mode(sheet.source, titles, nodes, positions)
    return Listing(nodes, positions[:, 0], positions[:, 1], weights, notes)


def _edges(
    sheet: Sheet, labels: Sequence[int], weight: int | None
) -> tuple[pl.DataFrame, list[str]]:
    """Each edge's source, target, row, weight, and any word in its place. Also the last remarks."""
    text, parts = {"source": pl.String, "target": pl.String, "word": pl.String}, []
    for batch in sheet.batches([] if weight is None else [weight], labels):
        part = {"source": batch.labels[:, 0], "target": batch.labels[:, 1], "row": batch.rows}
        part |= {} if weight is None else {"weight": batch.numbers[:, 0].astype(float)}
        if batch.words is not None and batch.text is not None:
            part["word"] = batch.text[:, 0].set(pl.Series(~batch.words[:, 0]), None)
        parts.append(pl.DataFrame(part))
        check_size(0, sum(map(len, parts)) // 2)
    edges = pl.concat([pl.DataFrame(schema=text | {"weight": pl.Float64}), *parts], how="diagonal")
    remarks = list[str]()
    for source, target, _, value, *_ in reversed(edges[1:].tail(FOOT_ROWS).fill_nan(None).rows()):
        # A note fills one cell, and a total leaves out the second node.
        source, is_total = (source or "").strip(), re.match(TOTAL, source or "")
        if is_total and target and not (edges["target"] == source).any():
            refuse_named_total(sheet.source, edges["source"], edges["row"].to_numpy())
        if target or not (is_total or (is_word(source) and value is None)):
            break
        remarks.append(source)
    edges, titles = edges[: len(edges) - len(remarks)], [sheet.names[j] for j in labels]
    # Files that were joined end to end repeat their header.
    if named_ends(titles) and (again := edges["source"].eq_missing(titles[0])).any():
        edges = edges.filter(~(again & edges["target"].eq_missing(titles[1])))
    return edges, remarks


def _weights(sheet: Sheet, edges: pl.DataFrame) -> Array:
    weights = edges["weight"].to_numpy()
    if (good := np.isfinite(weights) & (weights >= 0) & edges["word"].is_null().to_numpy()).all():
        return weights
    _, _, word, weight, row = edges.row(int(good.argmin()))
    fault = (
        f"{word[:60]!r} is not a number"
        if word
        else "is negative"
        if weight < 0
        else "is missing or infinite"
    )
    advice = ONLY_POSITIVE if fault == "is negative" else "Correct it, or pass --unweighted."
    advice = sheet.notation.advice(word) if word and is_number(word) else advice
    raise InputError(f"{sheet.source}, row {row}: its weight {fault}.", advice)
