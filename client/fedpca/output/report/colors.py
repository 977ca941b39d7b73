"""Tells groups of points apart, in colours that colour-blind readers can tell apart too."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedpca.output.report.markup import label, tag
from fedpca_common.arrays import Array

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#A5ADB5"

# Okabe and Ito's seven that show on white, then five of Paul Tol's. No palette keeps more than
# about seven apart for every reader, so beyond seven each group has a shape as well.
_COLORS = (
    *(BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", ORANGE, "#222222"),
    *("#882255", "#DDCC77", "#332288", "#999933", "#44AA99"),
)
_BY_COLOR_ALONE = 7
# Six steps of viridis.
_RAMP = ("#440154", "#414487", "#2A788E", "#22A884", "#7AD151", "#E5CF1B")
# Paths around the current point, each of about the area of a circle of radius 1.
_SHAPES: tuple[tuple[str, tuple[float, ...]], ...] = (
    ("m{} 0a{} {} 0 1 0 {} 0a{} {} 0 1 0 {} 0", (-1, 1, 1, 2, 1, 1, -2)),
    ("m0 {}l{} {}h{}z", (-1.4, 1.3, 2.2, -2.6)),
    ("m{} {}h{}v{}h{}z", (-0.9, -0.9, 1.8, 1.8, -1.8)),
    ("m0 {}l{} {}h{}z", (1.4, 1.3, -2.2, -2.6)),
    ("m0 {}l{} {} {} {} {} {}z", (-1.3, 1.3, 1.3, -1.3, 1.3, -1.3, -1.3)),
)

MOST_GROUPS = 26
_LONGEST_NAME = 26


@dataclass(frozen=True)
class Group:
    name: str
    color: str
    shape: int = 0

    def glyph(self, radius: float) -> str:
        path, lengths = _SHAPES[self.shape]
        return path.format(*(f"{length * radius:.3g}" for length in lengths))


@dataclass(frozen=True)
class Coloring:
    """Point i has the text `values[i]`, and belongs to `groups[codes[i]]`."""

    name: str
    values: Sequence[str]
    groups: Sequence[Group]
    codes: Array

    @classmethod
    def plain(cls, count: int) -> Self:
        return cls("", [], [Group("", BLUE)], np.zeros(count, np.uint8))

    @classmethod
    def of(cls, name: str, values: Sequence[str], order: Sequence[str] = ()) -> Self:
        """Many distinct numbers get a ramp. Of too many groups, the smallest share a grey.

        `order` names the groups, where the caller knows them. An empty value is missing.
        """
        counts = Counter(value for value in values if value)
        numbers = {} if order else _as_numbers(list(counts))
        if len(numbers) > 12:
            groups, code_of = _ramp(numbers, counts)
        else:
            names = list(order) or sorted(counts, key=lambda v: (numbers.get(v, 0), v.casefold()))
            groups, code_of = _categories(names, counts)
        if "" in values:
            code_of[""] = len(groups)
            groups.append(Group("(missing)", GREY, 2))
        return cls(name, values, groups, np.array([code_of[value] for value in values], np.uint8))

    @property
    def legend_width(self) -> int:
        names = [self.name, *(group.name for group in self.groups)]
        return 24 + 7 * min(max(map(len, names)), _LONGEST_NAME) if self.name else 0

    def legend(self, left: float, top: float) -> str:
        if not self.name:
            return ""
        pitch = 20 if len(self.groups) <= 20 else 16
        entries = [label(left, top + 6, self.name, "start", _LONGEST_NAME, font_weight="bold")]
        for code, group in enumerate(self.groups):
            y = top + 6 + pitch * (code + 1)
            mark = tag("path", d=f"M{left + 5} {y}{group.glyph(4.5)}", fill=group.color)
            name = label(left + 16, y, group.name, "start", _LONGEST_NAME)
            entries.append(tag("g", mark, name, data_group=code))
        return "".join(entries)


def _as_numbers(names: list[str]) -> dict[str, float]:
    """Empty unless every name is a number."""
    try:
        numbers = {name: float(name) for name in names}
    except ValueError:
        return {}
    return numbers if np.isfinite(list(numbers.values())).all() else {}


def _categories(names: list[str], counts: Counter[str]) -> tuple[list[Group], dict[str, int]]:
    shown = names
    if len(names) > MOST_GROUPS:
        largest = {name for name, _ in counts.most_common(MOST_GROUPS - 1)}
        shown = [name for name in names if name in largest]
    shapes = len(_SHAPES) if len(shown) > _BY_COLOR_ALONE else 1
    groups = [Group(name, _COLORS[n % len(_COLORS)], n % shapes) for n, name in enumerate(shown)]
    if len(shown) < len(names):
        groups.append(Group(f"({len(names) - len(shown):,} others)", GREY))
    return groups, dict.fromkeys(names, len(shown)) | {name: n for n, name in enumerate(shown)}


def _ramp(numbers: dict[str, float], counts: Counter[str]) -> tuple[list[Group], dict[str, int]]:
    """Ranges that hold about equally many points."""
    names = sorted(numbers, key=numbers.__getitem__)
    sizes = np.array([counts[name] for name in names])
    steps = (np.cumsum(sizes) - sizes) * len(_RAMP) // sizes.sum()
    used, codes = np.unique(steps, return_inverse=True)
    groups = []
    for step in used:
        first, last = (numbers[names[at]] for at in np.flatnonzero(steps == step)[[0, -1]])
        groups.append(
            Group(f"{first:g} to {last:g}" if first < last else f"{first:g}", _RAMP[step])
        )
    return groups, dict(zip(names, codes.tolist(), strict=True))
