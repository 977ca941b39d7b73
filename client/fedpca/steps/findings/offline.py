"""Findings outside a real study: for `fedpca check`, and for all the sites of a simulation."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from fedpca.readers.tables.table import Table
from fedpca.steps.findings.columns import spelled
from fedpca.steps.findings.components import outweighs
from fedpca.steps.findings.finding import Finding, FindingError, accepts, name_of
from fedpca.steps.study import Study
from fedpca_common.feature_names import named_like


def verdicts(study: Study[Any, Any]) -> list[str]:
    """Lines for a person, with the findings that need no other site."""
    lines = []
    examine = import_module(f"fedpca.steps.findings.own_{study.everyone.kind}").examine
    for finding in [*examine(study), *_unscaled(study)]:
        if accepts(study, finding.kind, finding.features):
            lines.append(f"accepted {finding.evidence}")
        else:
            lines.append(f"{'STOPS' if finding.stops else 'doubt':8} {finding.message}")
    return lines or ["none that this file shows by itself"]


def all_together(stops: Sequence[FindingError], sites: Sequence[Study[Any, Any]]) -> FindingError:
    """One error with all that the sites would each be told in turn."""
    found = [finding for stop in stops for finding in stop.findings]
    codes = {(f.features[0], f.code) for f in found if f.code is not None}
    for study in sites:
        found += [finding for code in sorted(codes) for finding in _all_coded(study, *code)]
    named = {
        feature
        for finding in found
        if finding.kind != "missing-code"
        for feature in finding.features
    }
    advice = [f for study in sites for f in _unscaled(study) if f.features[0] not in named]
    return FindingError([*found, *advice[:1]], "Run it again once that is settled.")


def _all_coded(study: Study[Table, Any], feature: str, code: float) -> Iterator[Finding]:
    moments = study.everyone.matrix.moments
    for j in named_like([feature], study.everyone.features)[0]:
        if moments.count[j] and not moments.squares[j] and moments.mean[j] == code:
            yield Finding(
                "missing-code",
                [feature],
                f"{feature!r} is {spelled(code)} in all {moments.count[j]:,} of its cells in "
                f"{name_of(study)}.",
                "The same code would explain that.",
            )


def _unscaled(study: Study[Any, Any]) -> Iterator[Finding]:
    """A feature that is likely to be all of PC1. One with a finding of its own is left to that."""
    table, plan = study.everyone, study.plan
    if not isinstance(table, Table) or plan.standardize or plan.transform != "none":
        return
    squares = table.matrix.moments.squares
    top = int(np.argmax(squares))
    if len(squares) >= 3 and squares[top] > 2 / 3 * squares.sum():
        examine = import_module("fedpca.steps.findings.own_table").examine
        feature = table.features[top]
        if not any(feature in finding.features for finding in examine(study)):
            share = squares[top] / squares.sum()
            yield outweighs(
                [feature], f"{feature!r} has {share:.0%} of the variance in {name_of(study)}."
            )
