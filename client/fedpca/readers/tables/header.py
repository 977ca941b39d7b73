"""Finds where a sheet's rows begin and what its columns are called, from its first rows.

Feature names leave the site, so a row is a header only where it cannot be data: it has words, and
no number, above the columns that hold numbers. A row with both is an error, never a guess.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fedpca.readers.tables.cells import MISSING, YES_NO, is_number, is_rule, is_word
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import is_id_name
from fedpca_common.errors import InputError
from fedpca_common.feature_names import positional_names

#: How many of a sheet's first rows to look at. Titles may fill half of them.
HEAD_ROWS = 100

# The cell above the feature names in a transposed file.
_CORNER = re.compile(r"(gene|feature|probe|variable|protein|symbol|name)s?", re.IGNORECASE)

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,12}[/%°µμ^²³].{0,12}|[kmcdnpfu]?(g|l|m|s|mol|eq|pa|u|iu)|mm ?hg|bpm|cm ?h2o"
    r"|y|yrs?|years?|months?|weeks?|d|days?|h|hrs?|hours?|min|sec|lbs?|in|ft|kcal|hz|ppm|ratio|count"
    r"|score|points|units?|n|[cf]",
    re.IGNORECASE,
)
# What a laboratory writes in place of a number.
_RESULT = re.compile(
    r"(not|no|see) .*|pending|refused|declined|unknown|missing|cancel+ed|h(a?e)molys?z?ed|clotted"
    r"|pos(itive)?|neg(ative)?|normal|abnormal|high|low|trace|undetectable|qns|tnp|n\.?d\.?|error",
    re.IGNORECASE,
)
_ASK = "If it names the columns, pass --header. If it is data, correct its cells."

Row = list[str]


@dataclass(frozen=True)
class TableHeader:
    """`start` counts the rows above the data. `named` is false where names count the columns."""

    names: list[str]
    named: bool
    start: int
    note: str
    remarks: tuple[str, ...] = ()


#: Takes a source's name and its first rows, with their cells stripped and empty ones in place.
HeaderFinder = Callable[[str, list[Row]], TableHeader]


def filled_rows(source: str, head: list[Row]) -> tuple[dict[int, Row], list[Row]]:
    """The rows that have cells, by their numbers, and those that show how the data looks.

    These are from the lower half, and have its usual width.
    """
    rows = {number: row for number, row in enumerate(head) if not is_rule(row)}
    if not rows:
        raise InputError(f"{source} is empty.", "Check the file.")
    body = list(rows.values())[len(rows) // 2 :]
    lower, overall = Counter(map(len, body)), Counter(map(len, rows.values()))
    width = max(lower, key=lambda width: (lower[width], overall[width]))
    return rows, [row for row in body if len(row) == width]


def is_title(row: Row, width: int) -> bool:
    """Whether the row is far shorter than the table, or starts with a word and is half empty."""
    sparse = is_word(next(filter(None, row))) and sum(map(bool, row)) <= max(1, width // 2)
    return width > 1 and (sparse or len(row) < width - 1)


def past_units(header: TableHeader, number: int, words: Sequence[str]) -> TableHeader | None:
    """The header with the row `number` skipped, if its words above the numbers are units."""
    if 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in words) <= len(words):
        return None
    remark = f"Row {number + 1} was skipped, since it holds units such as {words[0]!r}."
    return replace(header, start=number + 1, remarks=(*header.remarks, remark))


def find_header(source: str, head: list[Row], options: TableOptions) -> TableHeader:
    """The `HeaderFinder` of a table of numbers."""
    rows, whole = filled_rows(source, head)
    width = len(whole[0])
    columns = list(zip(*whole[-12:], strict=True))
    answered = {j for j, cells in enumerate(columns) if _holds_answers(cells)}
    numeric = [j for j, cells in enumerate(columns) if j in answered or holds_numbers(cells)]
    text = [j for j, cells in enumerate(columns) if j not in answered and all(map(is_word, cells))]

    def aligned(row: Row) -> Row:
        # R writes no name for the row names. A separator that ends each data row looks alike.
        if len(row) == width - 1 and any(columns[-1]):
            return ["", *row]
        return row + [""] * (width - len(row))

    def is_name(cell: str, j: int) -> bool:
        # A column may be called y.
        answer = j in answered and cell.lower() in YES_NO and (cell[1:] or cell in columns[j])
        return is_word(cell) and not answer

    def words(row: Row) -> int:
        cells = aligned(row)
        return sum(is_name(cells[j], j) for j in numeric)

    def numbers(row: Row) -> list[str]:
        cells = aligned(row)
        return [
            cells[j] for j in numeric if cells[j] not in ("", "NA") and not is_name(cells[j], j)
        ]

    def is_data(row: Row) -> bool:
        return len(row) == width and not words(row)

    def like_data(row: Row) -> list[str]:
        """Its cells in columns of text that could stand further down."""
        cells = aligned(row)
        return [cells[j] for j in text if _is_like(cells[j], columns[j])]

    # Titles are above the first row that is as wide as the table, or that is plainly data.
    top = next((number for number, row in rows.items() if not is_title(row, width)), min(rows))
    # A title may have as many separators as a row, but it has fewer words than the header.
    for number in [number for number in rows if number > top][:10]:
        if not words(rows[number]) or not words(rows[top]) or options.header:
            break
        if words(rows[number]) > words(rows[top]) or len(rows[top]) > width == len(rows[number]):
            top = number

    # Notes such as "Site: A" may be nearly as wide as a narrow table.
    widest = 0
    for number, row in list(rows.items())[: len(rows) // 2 + 1]:
        filled = 0 if row[0].endswith(":") else sum(map(bool, row))
        if filled > widest and numeric and words(row) == len(numeric) and not like_data(row):
            top = max(top, number)
            break
        widest = max(widest, filled)

    first = aligned(rows[top])
    counted = [cell for cell in first if is_number(cell)]
    others = [cell for cell in first if cell and not is_number(cell)]
    hinted = any(is_id_name(first[j]) or _CORNER.fullmatch(first[j]) for j in text)
    from_pandas = (
        len(counted) > 1
        and counted == positional_names(len(counted))
        and not MISSING.intersection(others)
        and (not others or hinted or words(rows[top]) > 0 or len(counted) > 4)
    )
    if not (options.header or from_pandas):
        has_names = words(rows[top]) > 0 or hinted or len(rows[top]) == width - 1
        if has_names and (found := numbers(rows[top])):
            cell = next((first[j] for j in numeric if is_name(first[j], j)), first[0])
            raise InputError(
                f"{source}, row {top + 1}, may be a header or data: it has {cell[:40]!r} in column "
                f"{first.index(cell) + 1}, and also {found[0][:40]!r} above a column of numbers.",
                "If it names the columns, pass --header. If it is data, correct the cell.",
            )
        names = [first[j] for j in numeric if first[j]]
        alike = like_data(rows[top]) if words(rows[top]) or not numeric else []
        if words(rows[top]) and all(map(_RESULT.fullmatch, names)):
            alike += names
        if alike and not options.transpose:
            raise InputError(
                f"{source}, row {top + 1}, may be a header or data: it has words above the "
                f"numbers, but {alike[0][:40]!r} looks like the cells below it.",
                _ASK,
            )
        if 0 < 2 * words(rows[top]) < len(numeric):
            raise InputError(
                f"{source}, row {top + 1}, may be a header or data: it has {names[0][:40]!r}, but "
                "no name for most columns of numbers.",
                _ASK,
            )
        if numeric and not words(rows[top]):
            # With no header, a sparse first row is data and no title.
            start = next(n for n, row in rows.items() if n == top or is_data(row))
            return TableHeader(positional_names(width), False, start, "no header")
    for number, row in rows.items():
        if number < top and is_data(row) and len(numbers(row)) > 1:
            raise InputError(
                f"{source}, row {number + 1}, holds numbers, but row {top + 1} may be a header.",
                "Remove the rows above the header, or correct the cells.",
            )
    while len(first) > width and not first[-1]:
        first.pop()
    if first[0].startswith("# "):
        first[0] = first[0][2:]
    header = TableHeader(first, not from_pandas, top + 1, f"header in row {top + 1}")
    second = next((number for number in rows if number > top), None)
    if second is None or like_data(rows[second]):
        return header
    below = aligned(rows[second])
    if any(is_number(below[j]) for j in numeric):
        return header
    units = [below[j] for j in numeric if is_name(below[j], j)]
    if skipped := past_units(header, second, units):
        return skipped
    if len(units) > max(1, len(numeric) // 2) and not all(map(_RESULT.fullmatch, units)):
        raise InputError(
            f"{source}, row {second + 1}, has words such as {units[0][:40]!r} in place of numbers, "
            "so it seems to be a second header or a row of units.",
            "Keep one row of names above the data.",
        )
    return header


def holds_numbers(cells: Sequence[str]) -> bool:
    numbers = sum(map(is_number, cells))
    return numbers > 0 and numbers >= sum(map(is_word, cells))


def _holds_answers(cells: tuple[str, ...]) -> bool:
    if cells[-1] not in MISSING and cells[-1].lower() not in YES_NO:
        return False
    kinds = {cell.lower() for cell in cells if cell not in MISSING}
    return bool(kinds - {"f"}) and kinds <= YES_NO.keys()


def _is_like(cell: str, below: tuple[str, ...]) -> bool:
    """Whether it recurs below, or only its digits set it apart, as with an ID or a date."""
    shapes = {re.sub("[0-9]+", "0", text) for text in (cell, *below)}
    return below.count(cell) > 1 or (len(shapes) == 1 and any(map(str.isdigit, cell)))
