"""What the components show, and the findings of all steps in the result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.steps.findings.finding import Finding, accepts, kept, name_of
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import some_of

_MOST_OF_IT = 0.8
# Times the variance that is left for each other feature.
_OUTWEIGHS = 5
# The share of a component's variance that lies between this site and the others.
_SEPARATES = 0.5
_LISTED = 100


def conclude(study: Study[Any, Any], _: Arrays) -> None:
    found = [
        finding.as_dict()
        for finding in (*_dominant(study), *_separating(study))
        if not accepts(study, finding.kind, finding.features)
    ]
    facts = study.fit.facts
    facts = replace(facts, findings=[*facts.findings, *kept(study, "findings"), *found])
    study.fit = replace(study.fit, facts=facts.noting(*kept(study, "notes")))


def outweighs(features: list[str], evidence: str) -> Finding:
    return Finding(
        "dominant-feature",
        features,
        evidence,
        "If the features are in different units, create the study with --standardize.",
    )


def _dominant(study: Study[Any, Any]) -> Iterator[Finding]:
    """The leading components that are little more than one feature each."""
    model = study.fit.model
    if study.fit.facts.standardized or study.plan.sparse or len(model.features) < 3:
        return
    features, parts, shares = [], [], study.fit.facts.explained_variance_ratio or [0.0] * 3
    for number, loadings in enumerate(model.components.T[:3], 1):
        top = int(np.argmax(np.abs(loadings)))
        usual = (1 - sum(shares[:number])) / max(len(loadings) - number, 1)
        if loadings[top] ** 2 < _MOST_OF_IT or shares[number - 1] < _OUTWEIGHS * usual:
            break
        features.append(model.features[top])
        parts.append(f"{features[-1]!r} is {loadings[top] ** 2:.0%} of PC{number}")
    if features:
        yield outweighs(features, f"{', and '.join(parts)}, so the other features hardly count.")


def _separating(study: Study[Any, Any]) -> Iterator[Finding]:
    """The first component that parts this site from the others through a few features.

    Through many, that is ancestry in genotypes. In a table it may be a batch.
    """
    fit, facts = study.fit, study.fit.facts
    n, total = study.dataset.n_rows, facts.n_rows
    if study.plan.within_site or not facts.explained_variance or not _LISTED / 10 <= n < total:
        return
    # These components' variances are not those of centred scores.
    if study.plan.robust or study.plan.nonnegative:
        return
    mean = fit.scores[fit.rows["fitted"]].mean(axis=0)
    squares = np.maximum(np.array(facts.explained_variance) * (total - 1), 1e-300)
    shares, broad = n * mean**2 / (1 - n / total) / squares, None
    for index in np.flatnonzero(shares > _SEPARATES):
        said = f"PC{index + 1} separates {name_of(study)} from the other sites"
        said += f" (r² = {min(shares[index], 1):.2f})"
        few = _few(fit.model.components[:, index] ** 2)
        if few.size:
            names = [fit.model.features[j] for j in few]
            unit = "features" if study.dataset.kind == "table" else "variants"
            yield Finding(
                "separates-sites",
                names[:_LISTED],
                f"{said}, and rests on {len(few):,} of the {len(fit.model.features):,} {unit}: "
                f"{some_of(names)}.",
                "If the sites measure those differently, leave them out with --exclude, or create "
                "the study with --center site.",
            )
            return
        broad = broad or said
    if broad and study.dataset.kind == "table":
        yield Finding(
            "separates-sites",
            [],
            f"{broad}, through many features.",
            "If that is a batch and no real difference, create the study with --center site.",
        )


def _few(weights: Array) -> Array:
    """The heaviest features, if they are few and hold much more than a normal tail would."""
    count = len(weights)
    most, enough = (max(1, count // 6), _MOST_OF_IT) if count < 200 else (count // 50, 0.3)
    top = np.argpartition(-weights, most - 1)[:most]
    top = top[np.argsort(-weights[top])]
    running = np.cumsum(weights[top])
    if running[-1] < enough:
        return top[:0]
    return top[: int(np.searchsorted(running, 0.9 * running[-1])) + 1]
