"""Compares a table's totals with those of the other sites, which are the pool's less its own.

Sites may truly differ, so a gap alone stops nobody. Other units move a feature's mean and spread
by one factor, and a logarithm moves them as it would a log-normal's.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedpca.matrices.matrix import Moments
from fedpca.steps.features.table import TableStudy
from fedpca.steps.findings.columns import is_code, spelled
from fedpca.steps.findings.finding import Finding, name_of, number, quoted, settle
from fedpca.steps.findings.forms import Form, form_of
from fedpca_common.arrays import Array
from fedpca_common.errors import some_of

_LEAST_CELLS = 10
# Among more features than this, only those that hold a hundredth of the variance are judged.
_NARROW = 128
_WAITS = "No product was sent. Join again, with --accept or with the mended file."


class Side(NamedTuple):
    mean: Array
    spread: Array


@np.errstate(all="ignore")
def run(study: TableStudy) -> None:
    settle(study, "pooled", lambda: [*_forms(study), *_features(study)], _WAITS)


def _forms(study: TableStudy) -> Iterator[Finding]:
    """Where some sites hold counts and some logarithms, the fewer stop."""
    own, sites = form_of(study.everyone), study.forms
    if own != Form.OTHER and sites.all() and sites[own] <= sites[1 - own]:
        words = ("whole counts", "small fractions, as after a logarithm")
        yield Finding(
            "logged",
            [],
            f"The values in {name_of(study)} are {words[own]}, and those at {sites[1 - own]} of "
            f"the other sites are {words[1 - own]}.",
            "Give the raw counts at every site, and let --transform take the logarithm.",
            stops=True,
        )


def _sides(own: Moments, pool: Moments) -> tuple[Side, Side]:
    count = np.maximum(pool.count - own.count, 1)
    gap = (pool.mean - own.mean) * pool.count / count
    squares = pool.squares - own.squares - gap * gap * own.count * count / pool.count
    # What is left of a far larger sum is rounding.
    squares = np.maximum(squares, 1e-14 * pool.squares)
    return (
        Side(own.mean, np.sqrt(own.squares / np.maximum(own.count, 1))),
        Side(own.mean + gap, np.sqrt(squares / count)),
    )


def _features(study: TableStudy) -> Iterator[Finding]:
    used, pool = study.scaling.used, study.pool
    mine = study.shared.matrix.moments.select(study.shared.columns[used])
    if study.plan.within_site:
        mine = Moments(mine.count, np.zeros(len(used)), mine.squares)
    own, rest = _sides(mine, pool)
    judged = np.minimum(mine.count, pool.count - mine.count) >= _LEAST_CELLS
    ratio = np.log(own.spread / rest.spread)
    yield from _whole_table(study, ratio[judged & np.isfinite(ratio)])

    apart = np.abs(own.mean - rest.mean) / (own.spread + rest.spread)
    factor = np.log(own.mean / rest.mean)
    scaled = np.abs(ratio - factor) < np.minimum(np.log(2), np.abs(factor) / 3)
    scaled &= (own.spread < 2 * np.abs(own.mean)) & (rest.spread < 2 * np.abs(rest.mean))
    size = np.abs(factor)
    odd = (apart > 1.25) | (scaled & (size > np.log(1.8)) & (size * np.sqrt(mine.count) > 5))
    # The spread of a heavy tail is a matter of luck.
    heavy = (own.spread > 1.5 * own.mean) & (own.mean * np.sqrt(mine.count) > own.spread)
    odd |= ratio > np.log(np.where(heavy, 30, 4))
    centred = (apart < 0.3) & (np.abs(own.mean) < own.spread / 4)
    # Other sites that differ among themselves have a wide spread, but then not this site's mean.
    odd |= (own.spread > 0) & (ratio < -np.log(4)) & (centred | _logged(own, rest))
    odd &= judged
    few = odd.sum() <= max(2, len(used) / 4)
    if len(used) > _NARROW:
        odd &= study.spread**2 > study.trace / 100

    alone = len(used) >= 4 and np.count_nonzero(judged & (apart > 2)) <= max(1, len(used) / 10)
    # Another species is larger in many features at once, but not in its spreads by the same factor.
    lone = np.count_nonzero(judged & (apart > 2)) <= max(1, len(used) / 4)
    sure = lone | (np.abs(ratio - factor) < 0.25)
    units = scaled & (((apart > 3) & (size > np.log(2)) & sure) | (size > np.log(50)))
    units |= (apart > 10) & (own.spread > 0) & (rest.spread > 1e-5 * own.spread) & alone
    logged = _logged(own, rest) & (rest.mean > 15 * np.maximum(np.abs(own.mean), own.spread))
    name, doubtful = name_of(study), []
    for j in np.flatnonzero(odd):
        feature, value = study.shared.features[used[j]], float(own.mean[j])
        theirs = f"{number(rest.mean[j])} ± {number(rest.spread[j])} at the other sites"
        both = f"{feature!r} is {number(value)} ± {number(own.spread[j])} in {name}, and {theirs}."
        if study.plan.within_site:
            both = (
                f"{feature!r} has a spread of {number(own.spread[j])} in {name}, and of "
                f"{number(rest.spread[j])} at the other sites."
            )
        if not own.spread[j] and (value == 0 or is_code(value)) and abs(rest.mean[j] - value) > 5:
            if few or apart[j] > 3.5:
                yield Finding(
                    "missing-code",
                    [feature],
                    f"{feature!r} is {spelled(value)} in all {mine.count[j]:,} of its cells in "
                    f"{name}, and {theirs}.",
                    "If that is a code for missing, pass --missing-code "
                    f"{quoted(f'{feature}={spelled(value)}')}.",
                    bool(apart[j] > 3.5 and (few or value != 0)),
                )
        elif logged[j] and few:
            step = "That fits a logarithm of the same values. Undo it."
            yield Finding("logged", [feature], both, step, stops=True)
        elif units[j]:
            times = f", by a factor of about {number(np.exp(size[j]))}" * bool(scaled[j])
            step = f"That suggests other units{times}. Convert them."
            yield Finding("units", [feature], both, step, stops=True)
        elif few or (scaled[j] and size[j] > np.log(2) and len(used) <= 8):
            doubtful.append((-apart[j] - abs(ratio[j]), feature, both))
    for _, feature, both in sorted(doubtful)[:3]:
        step = "Check that the units and the method are the same, or leave it out with --exclude."
        yield Finding("site-differs", [feature], both, step)
    if more := [feature for _, feature, _ in sorted(doubtful)[3:]]:
        evidence = f"In {some_of(more)}, {name} also differs from the other sites."
        yield Finding("site-differs", more, evidence, "Check their units.")


def _logged(own: Side, rest: Side) -> Array:
    """Where this site's mean and spread are those of the others' logarithms, to a usual base."""
    sigma = np.sqrt(np.log1p((rest.spread / rest.mean) ** 2))
    mu, bases = np.log(rest.mean) - sigma**2 / 2, np.log([math.e, 2, 10])[:, None]
    fits = np.abs(own.mean * bases - mu) < sigma / 2 + np.abs(mu) / 20
    fits &= np.abs(np.log(own.spread * bases / sigma)) < np.log(1.5)
    return np.asarray(fits.any(axis=0))


def _whole_table(study: TableStudy, ratios: Array) -> Iterator[Finding]:
    """`ratios` are the logarithms of this site's spreads over the others'."""
    if len(ratios) > 8 and abs(usual := float(np.median(ratios))) > np.log(3):
        yield Finding(
            "site-differs",
            [],
            f"The features' spread in {name_of(study)} is typically {number(np.exp(usual))} times "
            "that at the other sites.",
            "Check that all sites prepared their values alike. For counts, --transform "
            "normalize-log1p evens out their depth.",
        )
