"""A whole study: meet the sites, prepare their kind of data, run the method, state the result."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fedpca_common import rounds
from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_json
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.linalg.subspace import fix_signs
from fedpca_common.plan import Plan
from fedpca_server.algorithms import tables
from fedpca_server.algorithms.asking import Asker, Found, Prepared, Reply, Steps
from fedpca_server.algorithms.one_shot import one_shot
from fedpca_server.algorithms.pooled import pooled

_MOST_KEY_BYTES = 4096


class DataKind(NamedTuple):
    """`check` vets one site's first answer. `prepare` takes all of them to a shared operator.

    `options` are the plan's fields that mean nothing to any other kind.
    """

    check: Callable[[Plan, Arrays], object]
    prepare: Callable[[Asker, Reply], Steps[Prepared]]
    options: tuple[str, ...]


def _genotypes() -> ModuleType:
    """Imported on first use, since it loads polars."""
    from fedpca_server.algorithms import genotypes

    return genotypes


DATA_KINDS = {
    "table": DataKind(tables.check_catalog, tables.prepare, ("transform",)),
    "genotypes": DataKind(
        lambda plan, answer: _genotypes().check_variants(plan, answer),
        lambda asker, hello: _genotypes().prepare(asker, hello),
        ("match", "autosomes", "maf", "max_missing", "prune"),
    ),
}


def run_study(plan: Plan) -> Steps[Arrays]:
    asker = Asker(plan)
    hello = yield from asker.gather(rounds.FEATURES, None, lambda sent: _check_hello(plan, sent))
    if plan.masked:
        keys = {site: unpack_json(hello.answer_of(site)["key"]) for site in plan.sites}
        asker.announce(rounds.KEYS, keys=pack_json(keys))
    prepared = yield from DATA_KINDS[_shared_kind(plan, hello)].prepare(asker, hello)
    if prepared.pool is None:
        found = yield from one_shot(asker, prepared.dim)
    else:
        found = yield from pooled(asker, prepared.pool)
    if not found.components.size:
        raise InputError("No feature varies, so there are no components.", "Check the data.")
    return {
        **prepared.arrays,
        "components": fix_signs(found.components),
        "summary": pack_json(_summary(asker, prepared, found)),
    }


def _kind_of(answer: Arrays) -> str:
    kind = unpack_json(take(answer, "kind", "u", None))
    if not isinstance(kind, str) or kind not in DATA_KINDS:
        raise ProtocolError("The coordinator does not know this kind of data.", "Upgrade it.")
    return kind


def _check_hello(plan: Plan, answer: Arrays) -> None:
    if plan.masked:
        key = take(answer, "key", "u", None)
        if key.nbytes > _MOST_KEY_BYTES or not isinstance(unpack_json(key), dict):
            raise ProtocolError("The site's study key is malformed.")
    DATA_KINDS[_kind_of(answer)].check(plan, answer)


def _shared_kind(plan: Plan, hello: Reply) -> str:
    holders: dict[str, list[str]] = {}
    for site in plan.sites:
        holders.setdefault(_kind_of(hello.answer_of(site)), []).append(site)
    if len(holders) > 1:
        kinds = "; ".join(f"{kind} at {some_of(sites)}" for kind, sites in holders.items())
        raise InputError(f"The sites hold different kinds of data: {kinds}.", "Agree on one.")
    (shared,) = holders
    for kind, other in DATA_KINDS.items():
        if kind != shared and (flags := plan.changed(*other.options)):
            raise InputError(
                f"{flags[0]} applies to {kind} data, and the sites hold {shared} data.",
                "Create the study without it.",
            )
    return shared


def _summary(asker: Asker, prepared: Prepared, found: Found) -> dict[str, Any]:
    plan, rank = asker.plan, found.components.shape[1]
    variance = ratio = None
    if prepared.pool and found.eigenvalues is not None:
        variance = found.eigenvalues / (found.n_rows - 1)
        ratio = found.eigenvalues / np.sum(prepared.pool.spread**2)
    notes = list(prepared.summary.get("notes", ()))
    if rank < plan.k:
        notes.append(
            f"Only {rank} of the {plan.k} components were found: the data has numerical rank "
            f"{rank}. If its features differ greatly in scale, use --standardize."
        )
    products = (rounds.CHECK, rounds.SCATTER, rounds.PRODUCT)
    return {
        "study": plan.name,
        "sites": plan.sites,
        "method": plan.method,
        "masked": plan.masked,
        "centering": "within-site" if plan.within_site else "pooled",
        "standardized": plan.standardize,
        "k": rank,
        "refined": False,
        "rounds": len(asker.kinds) - asker.kinds.count(rounds.FEATURES),
        "product_rounds": sum(kind in products for kind in asker.kinds),
        "n_rows": found.n_rows,
        "agreement": _listed(found.agreement),
        "explained_variance": _listed(variance),
        "explained_variance_ratio": _listed(ratio),
        "proven_sin_theta": None,
        "residuals": [],
        **prepared.summary,
        **found.summary,
        "notes": notes,
    }


def _listed(values: Array | None) -> list[float] | None:
    return None if values is None else list(map(float, values))
