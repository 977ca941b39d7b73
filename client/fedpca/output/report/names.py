"""Shortens names for a figure, so that names that differ still differ."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """For each name a text of its own, of at most `most` letters.

    A name loses its middle, since "…_visit_2" is as common as "2019_…". Names that then look
    alike show where they differ, and if that fails they are numbered.
    """
    texts = {name: _ends(name, most) for name in names}
    for alike in _clashes(texts):
        head = most // 4
        start = _shared_start(alike)
        end = _shared_start([name[start:][::-1] for name in alike])
        room = most - head - 2
        for name in alike:
            middle = name[start : len(name) - end]
            # Spare room goes to what stands before the difference, which often says what it is.
            before = name[max(head, start - max(room - len(middle), 0)) : start]
            texts[name] = f"{name[:head]}…{_ends(before + middle, room)}{'…' if end else ''}"
    for number, name in enumerate((name for alike in _clashes(texts) for name in alike), 1):
        suffix = f" [{number}]"
        texts[name] = _ends(name, most - len(suffix)) + suffix
    return texts


def _shared_start(names: list[str]) -> int:
    places = zip(*names, strict=False)
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, places)))


def _ends(name: str, most: int) -> str:
    tail = (most - 1) // 2
    return name if len(name) <= most else f"{name[: most - 1 - tail]}…{name[len(name) - tail :]}"


def _clashes(texts: dict[str, str]) -> list[list[str]]:
    """The cut names that share a text. A name that shows whole keeps its own."""
    sharing = defaultdict[str, list[str]](list)
    for name, text in texts.items():
        sharing[text].append(name)
    return [
        [name for name in names if name != text]
        for text, names in sharing.items()
        if len(names) > 1
    ]
