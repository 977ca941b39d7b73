"""A finding, and what its grade makes a site do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fedpca.steps.study import Study
from fedpca_common.arrays import pack_json, unpack_json
from fedpca_common.errors import InputError
from fedpca_common.feature_names import feature_key

NOTHING_SENT = "Nothing was sent. Join again once that is settled."
_KEPT = "findings/"
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Finding:
    """One that `stops` is near-certain. Any other may be real, and stands first in the result.

    `code` is the value that seems to stand for a missing cell.
    """

    kind: str
    features: Sequence[str]
    evidence: str
    next_step: str
    stops: bool = False
    code: float | None = None

    @property
    def message(self) -> str:
        if not self.stops:
            return f"{self.evidence} {self.next_step}"
        answer = quoted(self.features[0]) if len(self.features) == 1 else self.kind
        return f"{self.evidence} {self.next_step} If it is as it should be, pass --accept {answer}."

    def as_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "features": list(self.features), "message": self.message}


class FindingError(InputError):
    """At least one of the `findings` stops the site."""

    def __init__(self, findings: Iterable[Finding], next_step: str) -> None:
        self.findings = sorted(findings, key=lambda finding: not finding.stops)
        lines = [finding.message for finding in self.findings[:_MOST_SHOWN]]
        if rest := len(self.findings) - len(lines):
            lines.append(f"There are {rest:,} more findings.")
        super().__init__("\n".join(lines), next_step)


def name_of(study: Study[Any, Any]) -> str:
    """What to call the site's data. Data in memory has no name of its own."""
    source = study.everyone.source
    if source.startswith("the ") and hasattr(study, "keyring"):
        return f"{source} of {study.keyring.site}"
    return Path(source).name


def accepts(study: Study[Any, Any], kind: str, features: Sequence[str] = ()) -> bool:
    """Whether --accept names the kind, or all of the features."""
    names = set(map(feature_key, study.limits.accept))
    return kind in names or (bool(features) and names.issuperset(map(feature_key, features)))


def settle(
    study: Study[Any, Any], step: str, find: Callable[[], Iterable[Finding]], then: str
) -> None:
    """Stop, or keep a step's findings for the result. One that is accepted becomes a note.

    A site that resumes has settled its steps already.
    """
    if _KEPT + step in study.memory:
        return
    standing, notes = [], []
    for finding in find():
        if accepts(study, finding.kind, finding.features):
            notes.append(f"Accepted as real: {finding.evidence}")
        else:
            standing.append(finding)
    if any(finding.stops for finding in standing):
        raise FindingError(standing, then)
    shown = [finding.as_dict() for finding in standing]
    study.memory[_KEPT + step] = pack_json({"findings": shown, "notes": notes})


def kept(study: Study[Any, Any], part: str) -> list[Any]:
    """The "findings" or the "notes" of all steps so far."""
    steps = sorted(name for name in study.memory if name.startswith(_KEPT))
    return [item for step in steps for item in unpack_json(study.memory[step])[part]]


def softened(finding: Finding) -> Finding:
    return replace(finding, stops=False)


def number(value: float) -> str:
    """A mean or a spread, to about three digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def quoted(word: str) -> str:
    """For a shell. Only a finding pays for loading the command line's library."""
    from fedpca_common import commands

    return commands.quoted(word)
