"""Matches the columns of the sites' tables."""

from itertools import compress

import numpy as np

from fedpca_common.arrays import Arrays, pack_json, unpack_names
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.feature_names import feature_keys
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.steps.features import AGREED, filled, unpack_levels
from fedpca_server.steps.features.levels import agree_on_levels, expanded
from fedpca_server.steps.features.matching import (
    MOST_UNSHARED,
    Catalog,
    agree_on_features,
    columns_differ,
)
from fedpca_server.steps.study import Rounds, Study, sum_answers


def _catalog(answer: Arrays) -> Catalog:
    return Catalog(unpack_names(answer["features"]), bool(answer["named"]), bool(answer["subset"]))


def check_list(answer: Arrays) -> None:
    features = _catalog(answer).features
    unpack_levels(answer)
    if not 1 <= len(features) <= MAX_FEATURES:
        raise InputError(f"A table needs 1 to {MAX_FEATURES:,} features; it has {len(features):,}.")
    if len(set(feature_keys(features))) < len(features):
        raise ProtocolError("Two features have the same name.")


def run(study: Study) -> Rounds[None]:
    plan = study.plan
    levels = agree_on_levels(plan, study.introductions.answer_of)
    match = agree_on_features(plan, lambda site: _catalog(study.introductions.answer_of(site)))
    yield from _require_empty(study, match.unshared)
    features = expanded(match.features, levels)
    study.dim = len(features)
    if not plan.fits(study.dim):
        raise InputError(
            f"K is {plan.k}, but the sites share only {study.dim} features.",
            f"Create the study with -k {study.dim} or less.",
        )
    arrays = {"features": pack_json(features), "named": np.array(match.named, np.uint8)}
    arrays |= {"levels": pack_json(levels)} if levels else {}
    study.announce(AGREED, **arrays)
    study.result |= arrays
    study.report(*match.notes, n_features=study.dim, transform=plan.transform)


def _require_empty(study: Study, unshared: dict[str, tuple[str, str]]) -> Rounds[None]:
    """An empty column may hold text at another site, where it is then no feature. That is fine."""
    plan = study.plan
    if 0 < len(unshared) <= MOST_UNSHARED:
        question = {"features": pack_json(list(unshared))}
        reply = yield from study.ask(filled(plan.masked), question, d=len(unshared))
        total = reply.total or sum_answers(map(reply.answer_of, plan.sites))
        unshared = dict(compress(unshared.items(), total["filled"]))
    if unshared:
        raise columns_differ(unshared)
