"""What a cell of text is: a number, a yes or no, a missing value or a word."""

import re

# Case matters, as "Na" is sodium.
MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "na", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "?", ".", "\\N"}
    | {"-", "--", "---", "–", "—", "NULL", "null", "None"}
    | {"#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
)

#: In lower case. They count only in a column that holds no number but 0 and 1.
YES_NO = {
    **dict.fromkeys(("yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "sí", "sì", "si"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "nein", "nee", "falsch", "non", "faux"), 0.0),
    **dict.fromkeys(("unknown", "unk", "not known", "missing"), float("nan")),
}

#: Anything that a person would take for a number, including what we refuse to guess at: 12%, $3,
#: (5). Such a cell counts towards a numeric column, so it is reported and never a label.
#: It is valid for both `re` and polars.
NUMBER_LIKE = (
    r"^[<>≤≥~(']?=? ?[-+−－]?[$€£]? ?[-−]?"
    r"(?:(?:[0-9]{1,3}(?:(?:,[0-9]{2})*[,.'’ \xa0\u202f][0-9]{3})+|[0-9０-９]+)"
    r"(?:[.,．][0-9０-９]*)?"
    r"|[.,][0-9]+|[Ii]nf(?:inity)?)"
    r"(?:[eE][-+]?[0-9]+)?[ \xa0]?[-%$€£)]?$"
)
#: A cell of a line that is drawn between rows, or an empty one.
RULE = r"^[-–—=_+:\s]*$"

_NUMBER_LIKE, _RULE = re.compile(NUMBER_LIKE), re.compile(RULE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def is_rule(row: list[str]) -> bool:
    """Whether a row is empty, or only a line of dashes."""
    return bool(_RULE.match("".join(row)))
