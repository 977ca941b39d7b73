"""What a site should know of a roster before it agrees."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

_LOOKALIKES = str.maketrans("01i5", "olls", "._-")


def _plain(name: str) -> str:
    return name.casefold().replace("rn", "m").translate(_LOOKALIKES)


def resemblances(new: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    """A coordinator that wants to pose as a known site must do so under another name."""
    names = {name: _plain(name) for name in known}
    for peer in new:
        for name, plain in names.items():
            if SequenceMatcher(None, _plain(peer), plain).ratio() >= 0.75:
                yield f"Warning: the new site {peer} is not {name}, though its name resembles that."
                break


def roster_changes(roster: Iterable[str], earlier: Iterable[set[str]]) -> list[str]:
    lone = {name for other in earlier if len(differ := other ^ set(roster)) == 1 for name in differ}
    return [
        f"An earlier study of these rows had the same sites but for {name}. The difference of the "
        f"two will show the sums of {name} alone."
        for name in sorted(lone)
    ]
