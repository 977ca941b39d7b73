"""Tells groups of points apart, in colours that colour-blind readers can tell apart too."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedpca.output.report.markup import FAINT, GRID, label, tag, text_width
from fedpca.output.report.names import shortened
from fedpca_common.arrays import Array

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#A5ADB5"
PALE_BLUE = "#8CC4E8"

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

# What a dark page shows for each colour that would be lost on it, or would glare.
_IN_THE_DARK = {
    BLUE: "#3D9BE0",
    "#56B4E9": "#B5E2FA",
    "#222222": "#F2F2F2",
    GREY: "#6E7883",
    "#882255": "#C2407E",
    "#332288": "#8878E8",
    "#440154": "#9142AD",
    "#414487": "#6268C9",
    FAINT: "#9FABB8",
    GRID: "#2E3742",
    PALE_BLUE: "#B5E2FA",
}

MOST_GROUPS = 26
_LONGEST_NAME = 36
_LINE = 24


def dark_rules() -> str:
    """Style rules, so that a figure which is saved or printed keeps its own colours."""
    return "".join(
        f'svg [{paint}="{light}"]{{{paint}:{dark}}}'
        for light, dark in _IN_THE_DARK.items()
        for paint in ("fill", "stroke")
    )


@dataclass(frozen=True)
class Group:
    name: str
    color: str
    shape: int = 0

    def glyph(self, radius: float) -> str:
        path, lengths = _SHAPES[self.shape]
        return path.format(*(f"{length * radius:.3g}" for length in lengths))


@dataclass(frozen=True)
class Texts:
    """A text for each point: point i has `levels[which[i]]`. An empty one is missing."""

    name: str
    levels: Sequence[str]
    which: Array


@dataclass(frozen=True)
class Coloring(Texts):
    """The points with level j belong to `groups[group_of[j]]`."""

    groups: Sequence[Group]
    group_of: Array

    @classmethod
    def plain(cls, count: int) -> Self:
        return cls("", [""], np.zeros(count, np.uint8), [Group("", BLUE)], np.zeros(1, np.uint8))

    @classmethod
    def of(cls, name: str, values: Sequence[str], order: Sequence[str] = ()) -> Self:
        levels = {value: number for number, value in enumerate(dict.fromkeys(values))}
        return cls.by(Texts(name, list(levels), np.array([levels[v] for v in values])), order)

    @classmethod
    def by(cls, texts: Texts, order: Sequence[str] = ()) -> Self:
        """Many distinct numbers get a ramp. Of too many groups, the smallest share a grey.

        `order` names the groups, where the caller knows them.
        """
        sizes = np.bincount(texts.which, minlength=len(texts.levels)).tolist()
        counts = Counter({text: n for text, n in zip(texts.levels, sizes, strict=True) if text})
        numbers = {} if order else _as_numbers(list(counts))
        if len(numbers) > 12:
            groups, code_of = _ramp(numbers, counts)
        else:
            names = list(order) or sorted(counts, key=lambda v: (numbers.get(v, 0), v.casefold()))
            groups, code_of = _categories(names, counts)
        if "" in texts.levels:
            code_of[""] = len(groups)
            groups.append(Group("(missing)", GREY, 2))
        group_of = np.array([code_of[level] for level in texts.levels], np.uint8)
        return cls(texts.name, texts.levels, texts.which, groups, group_of)

    @property
    def codes(self) -> Array:
        """Each point's group."""
        return self.group_of[self.which]

    @cached_property
    def _short(self) -> dict[str, str]:
        return shortened([self.name, *(group.name for group in self.groups)], _LONGEST_NAME)

    @property
    def legend_width(self) -> int:
        return 24 + int(max(map(text_width, self._short.values()))) if self.name else 0

    def legend(self, left: float, top: float) -> str:
        """One entry below the other."""
        pitch = _LINE if len(self.groups) <= 18 else 18
        return self._legend([(left, top + 6 + pitch * n) for n in range(len(self.groups) + 1)])

    def legend_in_lines(self, left: float, top: float, width: float) -> tuple[str, float]:
        """Entries that run on like words, and the height that they take."""
        places, x, y = [(left, top + 6)], width, top + 6
        for group in self.groups:
            length = 30 + text_width(self._short[group.name])
            if x + length > width:
                x, y = 0, y + _LINE
            places.append((left + x, y))
            x += length
        return self._legend(places), y + _LINE / 2 + 2 - top if self.name else 0

    def _legend(self, places: Sequence[tuple[float, float]]) -> str:
        if not self.name:
            return ""
        entries = [
            label(*places[0], self._short[self.name], "start", self.name, font_weight="bold")
        ]
        for code, (group, (x, y)) in enumerate(zip(self.groups, places[1:], strict=True)):
            mark = tag("path", d=f"M{x + 5} {y}{group.glyph(4.5)}", fill=group.color)
            name = label(x + 16, y, self._short[group.name], "start", group.name)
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
