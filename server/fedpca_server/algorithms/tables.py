"""From the sites' tables to one centred, scaled operator: match, count, then total."""

from itertools import compress
from typing import Any

import numpy as np

from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_names
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.features import feature_key
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.parcel import Spec
from fedpca_common.plan import Plan
from fedpca_server.algorithms.asking import Asker, Pool, Prepared, Reply, Steps, check_counts
from fedpca_server.algorithms.matching import (
    MOST_UNSHARED,
    Catalog,
    agree_on_features,
    columns_differ,
)


def _catalog(answer: Arrays) -> Catalog:
    return Catalog(
        unpack_names(take(answer, "features", "u", None)),
        bool(take(answer, "named", "u")),
        bool(take(answer, "subset", "u")),
        int(take(answer, "min_nonzero", "i")),
    )


def check_catalog(plan: Plan, answer: Arrays) -> None:
    features = _catalog(answer).features
    if not 1 <= len(features) <= MAX_FEATURES:
        raise InputError(f"A table needs 1 to {MAX_FEATURES:,} features; it has {len(features):,}.")
    if len(set(map(feature_key, features))) < len(features):
        raise ProtocolError("Two features have the same name.")


def prepare(asker: Asker, hello: Reply) -> Steps[Prepared]:
    plan = asker.plan
    match = agree_on_features(plan, lambda site: _catalog(hello.answer_of(site)))
    yield from _require_empty(asker, match.unshared)
    features, named = match.features, match.named
    if plan.k > len(features):
        raise InputError(
            f"K is {plan.k}, but the sites share only {len(features)} features.",
            f"Create the study with -k {len(features)} or less.",
        )
    arrays = {"features": pack_json(features), "named": np.array(named, np.uint8)}
    asker.announce(rounds.AGREED, **arrays)
    summary: dict[str, Any] = {
        "n_features": len(features),
        "transform": plan.transform,
        "notes": match.notes,
    }
    if plan.method == "one-shot":
        return Prepared(len(features), None, arrays, summary)

    # The strictest site's limit holds for all.
    least = max(int(hello.answer_of(site)["min_nonzero"]) for site in plan.sites)
    per_feature = Spec("u8", (len(features),))
    reply = yield from asker.masked_sum(
        rounds.COUNTS,
        {"rows": Spec("u8"), "single": Spec("u8"), "observed": per_feature, "nonzero": per_feature},
        {"enough": np.array(least, np.int64)},
    )
    counts = {name: total.view(np.int64) for name, total in reply.total.items()}
    n_rows, observed = int(counts["rows"]), counts["observed"]
    check_counts(n_rows, observed)
    common = counts["nonzero"] >= least
    if not common.any():
        raise InputError(f"No feature is non-zero in {least} rows or more.", "Check the data.")
    asker.announce(rounds.KEPT, columns=np.flatnonzero(common))

    center, squares = np.zeros((2, len(features)))
    center[common], squares[common] = yield from _totals(asker, observed[common])
    varies = squares > 0
    if not varies.any():
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    weight = varies.astype(np.float64)
    if plan.standardize:
        weight[varies] = np.sqrt((n_rows - 1) / squares[varies])
    scaling = {"columns": np.flatnonzero(varies), "center": center, "weight": weight}
    asker.announce(rounds.SCALING, **scaling)
    summary |= {
        "dropped": {
            "rare": list(compress(features, ~common)),
            "constant": list(compress(features, common & ~varies)),
        },
        "imputed_cells": int((n_rows - observed[common]).sum()),
    }
    pool = Pool(n_rows, (np.sqrt(squares) * weight)[varies], bool(counts["single"]))
    return Prepared(int(varies.sum()), pool, arrays | scaling, summary)


def _require_empty(asker: Asker, unshared: dict[str, tuple[str, str]]) -> Steps[None]:
    """An empty column may hold text at another site, where it is then no feature. That is fine."""
    if 0 < len(unshared) <= MOST_UNSHARED:
        layout = {"filled": Spec("u8", (len(unshared),))}
        question = {"features": pack_json(list(unshared))}
        total = yield from asker.total(rounds.FILLED, layout, question)
        unshared = dict(compress(unshared.items(), total["filled"]))
    if unshared:
        raise columns_differ(unshared)


def _totals(asker: Asker, observed: Array) -> Steps[tuple[Array, Array]]:
    """With --center site, each site reports a mean of 0, and the squares simply add up."""
    spec = Spec("wide", observed.shape)
    reply = yield from asker.masked_sum(rounds.TOTALS, {"sums": spec, "squares": spec})
    return fixedpoint.decode_moments(observed, reply.total["sums"], reply.total["squares"])
