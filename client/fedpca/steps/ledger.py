"""Keeps any two of a site's studies from differing in only a few rows.

The difference of two sums is the sum of the rows in which they differ. So rows are grouped by the
set of studies that they were in, and a new study may leave no group small. Rows are known by keyed
hashes, once by ID and once by content, so that a row which was corrected counts as a change.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import xxhash
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedpca_common.arrays import Array, Arrays, unpack_names

_WAYS = ("ledger/id", "ledger/content")
# Studies that share none of this many features cannot be subtracted from each other.
_FEATURE_SAMPLE = 1024


def hash_texts(texts: Iterable[str]) -> Array:
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)


@dataclass
class Ledger:
    """`studies` gives the memory of each other study that has sent sums of rows, or still may."""

    key: bytes
    studies: Callable[[], Mapping[str, Arrays]]
    #: The other studies that hold each set of this study's rows.
    _groups: list[set[str]] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _last: tuple[Arrays, Array, Array, int] | None = None

    def keyed(self, values: Array) -> Array:
        blocks = np.zeros((len(values), 2), "<u8")
        blocks[:, 0] = values
        cipher = Cipher(algorithms.AES(self.key), modes.ECB()).encryptor()
        return np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2]

    def entry(self, features: Array, ids: Array | None, contents: Array) -> dict[str, Array]:
        """What to keep of a study's features and rows."""
        entry = {"ledger/features": np.sort(self.keyed(features))[:_FEATURE_SAMPLE]}
        ways = zip(_WAYS, (ids, contents), strict=True)
        return entry | {way: self.keyed(hashes) for way, hashes in ways if hashes is not None}

    def mend(self, entry: Arrays, features: Array, fitted: Array, least: int) -> Array:
        """Which rows may be fitted: some of `fitted`, such that no group is below `least`."""
        names, studies = self.keyed(features), self.studies()
        self._seen = set(studies)
        past = {
            uid: memory
            for uid, memory in studies.items()
            if np.isin(memory.get("ledger/features", ()), names).any()
        }
        groupings = [_Groups(entry[way], past, way) for way in _WAYS if way in entry]
        fitted, before = fitted.copy(), -1
        while before != (before := int(fitted.sum())):
            for groups in groupings:
                groups.mend(fitted, least)
        self._groups = [history for groups in groupings for history in groups.histories(fitted)]
        self._last = entry, features, fitted, least
        return fitted

    def still_holds(self) -> bool:
        """Whether the rows that `mend` chose need no further mending."""
        return not self._last or bool((self._last[2] == self.mend(*self._last)).all())

    def columns_spent(self) -> int:
        """The most columns that other studies have spent on any of this study's rows."""
        if self._last and self.studies().keys() != self._seen:
            self.mend(*self._last[:3], 0)
        spent = {uid: int(memory.get("columns", 0)) for uid, memory in self.studies().items()}
        return max(sum(spent.get(uid, 0) for uid in studies) for studies in [set(), *self._groups])

    def rosters(self) -> list[set[str]]:
        """Those of the other studies that hold any of this study's rows."""
        related = set[str]().union(*self._groups)
        return [
            set(unpack_names(m["roster"])) for uid, m in self.studies().items() if uid in related
        ]


class _Groups:
    """The site's rows, with those that only earlier studies had, by the studies they were in."""

    def __init__(self, hashes: Array, past: Mapping[str, Arrays], way: str) -> None:
        self._values = hashes
        self._past = [memory[way] for memory in past.values() if way in memory]
        held = {uid: _numbered(memory[way]) for uid, memory in past.items() if way in memory}
        hashes = _numbered(hashes)
        everyone = np.unique(np.concatenate([hashes, *held.values()]))
        group, self._histories = np.zeros(len(everyone), np.int64), [set[str]()]
        for uid, members in held.items():
            codes, group = np.unique(2 * group + np.isin(everyone, members), return_inverse=True)
            self._histories = [self._histories[c // 2] | ({uid} if c % 2 else set()) for c in codes]
        self._sizes, self._own = np.bincount(group), group[np.searchsorted(everyone, hashes)]

    def histories(self, fitted: Array) -> list[set[str]]:
        return [self._histories[group] for group in np.unique(self._own[fitted])]

    def mend(self, fitted: Array, least: int) -> None:
        """Set aside rows, in place. Those that hide a gap are drawn in secret."""
        if not any(self.histories(fitted)):
            return
        for group in np.unique(self._own[fitted]):
            inside, is_new = (
                np.flatnonzero(fitted & (self._own == group)),
                not self._histories[group],
            )
            outside = 0 if is_new else self._sizes[group] - len(inside)
            short = max(least - outside, 0) if outside else 0
            if (is_new or outside) and len(inside) - short < least:
                fitted[inside] = False
            else:
                fitted[secrets.SystemRandom().sample(list(inside), int(short))] = False
        self._mend_sums(fitted, least)

    def _mend_sums(self, fitted: Array, least: int) -> None:
        """Different people can have equal rows, so studies that seem to overlap may add up."""
        studies = [self._values[fitted], *self._past]
        if len(studies) < 3 or len(np.unique(studies[0])) == len(studies[0]):
            return
        values, codes = np.unique(np.concatenate(studies), return_inverse=True)
        codes_of = np.split(codes, np.cumsum([len(study) for study in studies[:-1]]))
        counts = np.column_stack([np.bincount(c, minlength=len(values)) for c in codes_of])
        left = _unexplained(counts)
        if 0 < np.abs(left).sum() < least:
            rows = np.flatnonzero(fitted)
            if left.min() < 0:
                drawn = secrets.SystemRandom().sample(list(rows), min(least, len(rows)))
                fitted[drawn] = False
            for code in np.flatnonzero(left * (left.min() >= 0)):
                fitted[rows[codes_of[0] == code][-int(np.ceil(left[code])) :]] = False


def _unexplained(counts: Array) -> Array:
    """The first column less the combination of the others that leaves least of it."""
    kinds, sizes = np.unique(counts, axis=0, return_counts=True)
    weight = np.sqrt(sizes)
    for _ in range(40):
        mix = np.linalg.lstsq(kinds[:, 1:] * weight[:, None], kinds[:, 0] * weight)[0]
        weight = np.sqrt(sizes / np.maximum(np.abs(kinds[:, 0] - kinds[:, 1:] @ mix), 1e-9))
    return np.asarray(np.round(counts[:, 0] - counts[:, 1:] @ mix, 3))


def _numbered(hashes: Array) -> Array:
    """Equal values are numbered, so that each row has a hash of its own."""
    order, numbered = np.argsort(hashes, kind="stable"), hashes.copy()
    numbered[order] += (
        np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    ).astype(np.uint64)
    return numbered
