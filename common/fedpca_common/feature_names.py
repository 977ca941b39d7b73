"""How the features of tables are recognised across sites."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache


def feature_key(name: str) -> str:
    """Names match whatever their case, outer spaces or Unicode composition."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def feature_keys(names: Sequence[str]) -> list[str]:
    """A key for each of one table's names. Where only case sets two apart, as with the genes Dl
    and dl, it counts, and their keys match no name that stands alone in another table.
    """
    keys = list(map(feature_key, names))
    if len(set(keys)) == len(keys):
        return keys
    uses = Counter(keys)
    return [
        key if uses[key] == 1 else " " + unicodedata.normalize("NFC", name.strip())
        for key, name in zip(keys, names, strict=True)
    ]


def named_like(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each wanted name, where it is in `names`: in its own case if it is there, or in any."""
    places = defaultdict[str, list[int]](list)
    for index, name in enumerate(names if wanted else ()):
        places[feature_key(name)].append(index)
    found = [places.get(feature_key(name), []) for name in wanted]
    return [
        [j for j in alike if names[j].strip() == name.strip()] or alike if alike[1:] else alike
        for name, alike in zip(wanted, found, strict=True)
    ]


def level_name(column: str, level: str) -> str:
    """The feature that is 1 where a categorical column has this level."""
    return f"{column}={level}"


def positional_names(count: int) -> list[str]:
    """Names for the columns of a file that has none. They count from 0, as pandas does."""
    return list(_numerals(count))


@lru_cache(maxsize=1)
def _numerals(count: int) -> tuple[str, ...]:
    """Kept, since they would be a tenth of each fit in a cross-validation of a small array."""
    return tuple(map(str, range(count)))
