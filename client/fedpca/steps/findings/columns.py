"""What one sorted column shows: a code for missing, cells far from the rest, or an ID.

Skewed laboratory values have far cells by nature. So a cell is judged by the gap that parts it
from the rest, against the gaps in the column's own tail.
"""

import re
from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array

# Nines, and the neighbours that surveys use beside them, and the ends of integer types.
_CODE = re.compile(
    r"-?(9+(\.9+)?|9+[5-8]|8{2,}|7{2,}|6{3,})|-[1-8]|-3276[78]|32767|65535|-?214748364[78]"
)
_FAR_SPREADS, _ODD_SPREADS = 100, 6
# The logarithm of the odds against a gap, were the tail a power law.
_CERTAIN, _LIKELY = 12, 5
_TAIL_CELLS = 50
# The exponent of a normal tail's last few dozen cells.
_LIGHTEST_TAIL = 0.15


class Heap(NamedTuple):
    """These `values`, at one end of a column, are in `size` cells. The `rest` are sorted."""

    values: Array
    size: int
    rest: Array
    certain: bool


def is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(spelled(value)))


def spelled(value: float) -> str:
    """As it stood in the file, though it may have passed through float32."""
    return f"{value:.0f}" if value == round(value) and abs(value) < 1e15 else f"{value:.7g}"


def middle(cells: Array) -> float:
    return float(cells[len(cells) // 2])


def spread(cells: Array) -> float:
    """The standard deviation that the middle four fifths suggest."""
    tenth = len(cells) // 10
    return float(cells[-1 - tenth] - cells[tenth]) / 2.56


def distinct(cells: Array) -> int:
    return int(np.count_nonzero(cells[1:] != cells[:-1])) + 1


def coded(cells: Array, sign: int) -> Heap | None:
    """A code, or several, at the low end (`sign` −1) or the high end."""
    ordered = cells if sign < 0 else -cells[::-1]
    best, start, values = None, 0, list[float]()
    while start < len(ordered) and len(values) < 4:
        value = -sign * float(ordered[start]) + 0.0
        stop = int(np.searchsorted(ordered, ordered[start], "right"))
        if len(ordered) - stop < 5 or (values and not is_code(value)):
            break
        values.append(value)
        rest = cells[stop:] if sign < 0 else cells[:-stop]
        gap = float(ordered[stop] - ordered[start])
        certain = _judge(value, stop, gap, rest)
        if certain is not None and (best is None or certain > best.certain):
            best = Heap(np.array(values), stop, rest, certain)
        if not is_code(value):
            break
        start = stop
    return best


def _judge(value: float, count: int, gap: float, rest: Array) -> bool | None:
    """True if it is near-certainly a code, False if it may be one, and None if not."""
    width, usual = float(rest[-1] - rest[0]), spread(rest)
    if not width:
        return None
    if value == 0:
        if rest[0] < 0 or not usual or distinct(rest) < 20:
            return None
        away = middle(rest) / usual
        if count >= 3 and away >= 4 and gap >= 1.25 * usual:
            return True
        return False if away >= 5 or (count >= 3 and away >= 2.5 and gap >= usual) else None
    if not is_code(value):
        return True if count >= 5 and gap > 10 * width and distinct(rest) >= 10 else None
    if value < 0 <= rest[0] and (distinct(rest) >= 5 or value <= -7):
        # The only negative cells. Small whole numbers may be a scale that starts at −1.
        whole = bool((rest == np.rint(rest)).all())
        if count >= 3 or value <= -99:
            return value <= -7 or gap > 3 * usual > 0 or not whole
    if gap > 3 * width and (count >= 3 or abs(value) >= 999):
        return True
    if count >= 3 and gap > max(width / 2, 3 * usual) and abs(value) >= 99:
        return True
    return False if count >= 2 and gap > max(width / 4, 2 * usual) and abs(value) >= 9 else None


def far(cells: Array, sign: int) -> Heap | None:
    """A few cells beyond a gap that the tail does not explain."""
    distance = (cells if sign > 0 else cells[::-1]) - middle(cells)
    if not (off := np.abs(distance[distance != 0])).size >= 10:
        return None
    usual = 1.48 * float(np.partition(off, len(off) // 2)[len(off) // 2])
    distance = sign * distance[::-1]
    if distance[0] < _ODD_SPREADS * usual:
        return None
    most = max(3, len(cells) // 8)
    logs = np.log(np.maximum(distance[: most + _TAIL_CELLS + 1], usual))
    gaps = np.where(logs[:-1] >= np.log(_ODD_SPREADS * usual), -np.diff(logs), 0)[:most]
    count = int(np.argmax(gaps)) + 1
    # Hill's estimate of the tail's exponent, from the cells on this side of the gap.
    tail = logs[count : count + min(_TAIL_CELLS, max(len(cells) // 10, 5))]
    exponent = max(float(np.mean(tail - tail[-1])), _skew(sign * cells[::sign]) / 2, _LIGHTEST_TAIL)
    gap = gaps[count - 1]
    odds = min(count, 3) * gap / exponent
    if gap < np.log(1.7) or odds < _LIKELY:
        return None
    # Some markers are a hundred times higher in the few patients who are ill.
    marker = cells[0] >= 0 and usual > middle(cells) / 3
    certain = (
        distance[count - 1] >= _FAR_SPREADS * usual * (10 if marker else 1)
        and odds >= _CERTAIN
        and gap >= np.log(20)
        and count <= max(3, len(cells) // 100)
    )
    if sign > 0:
        return Heap(cells[-count:][::-1], count, cells[:-count], bool(certain))
    return Heap(cells[:count], count, cells[count:], bool(certain))


def _skew(cells: Array) -> float:
    """The sigma of a log-normal with these quantiles. A few cells show a heavy tail too faintly."""
    low, high = cells[len(cells) // 50], cells[-1 - len(cells) // 8]
    below = middle(cells) - low
    return float(np.log((high - low) / below) / 1.15) if below > 0 else 0.0


def is_id(cells: Array) -> bool | None:
    """True for whole numbers that count up, or that are long and spread as no measurement is."""
    n, width = len(cells), float(cells[-1] - cells[0])
    if n < 20 or cells[0] < 0 or distinct(cells) < 0.95 * n or (cells != np.rint(cells)).any():
        return None
    if width < 1.5 * n or cells[0] > max(1e6, 30 * width):
        return True
    # The distance of Kolmogorov and Smirnov to an even spread, and the deviation of one.
    uneven = np.abs((cells - cells[0]) / width - np.linspace(0, 1, n)).max()
    even = uneven < 1.8 / np.sqrt(n) and cells.std() / width > 12**-0.5 - 0.4 / np.sqrt(n)
    return n >= 150 if even and n >= 40 and cells[-1] >= 1e4 else None
