"""What a cell of text is: a number, a missing value or a word."""

import re
from collections import Counter
from collections.abc import Iterable

# Case matters, as "Na" is sodium.
MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NAN", "?", ".", "-", "\\N"}
    | {"NULL", "null", "None"}
)

#: Anything that a person would take for a number, including what we refuse to guess at: 1,234.5,
#: 12%, <0.5. Such a cell counts towards a numeric column, so it is reported and never a label.
#: It is valid for both `re` and polars.
NUMBER_LIKE = (
    r"^[<>≤≥~(']?=? ?[-+−]?[$€£]? ?[-−]?"
    r"(?:(?:[0-9]{1,3}(?:[,.'’ \xa0\u202f][0-9]{3})+|[0-9]+)(?:[.,][0-9]*)?"
    r"|[.,][0-9]+|[Ii]nf(?:inity)?)"
    r"(?:[eE][-+]?[0-9]+)?[ \xa0]?[-%$€£)]?$"
)
_NUMBER_LIKE = re.compile(NUMBER_LIKE)
_DECIMAL = re.compile(r"[-+]?[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def decimal_mark(cells: Iterable[str], usual: str) -> str:
    """The mark that the cells show. 1,234 shows none, since its comma may group thousands."""
    shown = (_DECIMAL.fullmatch(cell) for cell in cells if not _THOUSANDS.fullmatch(cell))
    marks = Counter(match[1] for match in shown if match)
    return max((usual, ".", ","), key=marks.__getitem__)
