"""Which character separates the cells of a text file."""

import re
from collections.abc import Callable, Iterable, Sequence

#: In a tie the earlier wins, since a comma may be a decimal mark and free text has spaces.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


def find_separator(
    lines: Sequence[str],
    marks: Iterable[str] = SEPARATORS,
    is_value: Callable[[str], bool] | None = None,
) -> str:
    """The mark that yields the most values or, failing that, the first that nearly all lines have.

    Without `is_value`, the cells are names, of which any may hold any mark.
    """
    bare = [re.sub(r'"[^"]*"', "x", line[:2000]) for line in lines]
    shares = {mark: sum(mark in line for line in bare) for mark in marks}
    if is_value:
        values = {
            mark: sum(is_value(c.strip().strip('"')) for x in lines for c in x[:2000].split(mark))
            for mark in shares
            if shares[mark]
        }
        if any(count for mark, count in values.items() if mark != " "):
            values.pop(" ", None)
        return max(values, key=values.__getitem__, default=",")
    common = (mark for mark in shares if shares[mark] > 0.9 * len(lines))
    mixed = shares["\t"] and shares[" "]
    return next(common, " " if mixed else max(shares, key=shares.__getitem__))
