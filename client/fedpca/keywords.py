"""The options as typed keywords. Each class mirrors an options dataclass, which says more."""

from collections.abc import Sequence
from typing import TypedDict

from fedpca_common.plan import Center, FeatureRule, MatchRule, Method, Transform


class StudyKeywords(TypedDict, total=False):
    """What to compute: `StudyOptions`."""

    k: int
    method: Method
    encrypt: bool
    center: Center
    standardize: bool
    features: FeatureRule
    transform: Transform
    tol: float
    max_rounds: int
    match: MatchRule
    autosomes: int
    maf: float
    max_missing: float
    prune: bool
    prune_r2: float
    prune_window: int


class ReadKeywords(TypedDict, total=False):
    """How to read a site's data: `ReadOptions`."""

    memory: str | None
    exclude: Sequence[str]
    id: Sequence[str]
    numeric: Sequence[str]
    header: bool
    transpose: bool
    encoding: str
    decimal: str | None
    sheet: str | None
    dask: str | None
    extract: Sequence[str]
    keep: Sequence[str]
    uncorrected: bool


class LimitKeywords(TypedDict, total=False):
    """A site's privacy limits: `SiteLimits`."""

    min_rows: int
    min_rows_per_component: float
    max_leverage: float
    min_nonzero: int


class JoinKeywords(ReadKeywords, LimitKeywords):
    """All that a site decides for itself."""


class SimulateKeywords(StudyKeywords, JoinKeywords):
    """A study's options, and those that all its sites use."""
