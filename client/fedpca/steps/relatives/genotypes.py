"""Sends a sketch of each person, and sets aside those whom the coordinator names.

The order of the rows and the pad that hides the verdicts come from the site's own study key, so
they are the same after a restart, and no other site knows them.
"""

from functools import partial

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy
from fedpca.steps.guards import genotypes as guards
from fedpca.steps.guards.aside import Reason, reasons_of, set_aside_later
from fedpca.steps.relatives.sketch import sketch
from fedpca.steps.study import Turns, answer, receive, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto.secret import SharedSecret
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.steps import relatives


def run(study: GenotypeStudy) -> Turns[None]:
    """After a restart, `study.dataset` already lacks the rows that this step set aside."""
    own = study.keyring.own
    n = study.dataset.n_rows
    step = max(64, 1 << max(n.bit_length() - 4, 0))
    order = own.permutation("order", -(-n // step) * step)
    pad = own.words("pad", len(order)).astype(np.uint8)
    yield from answer(relatives.SKETCHES, partial(_sketches, study, own, order, pad))
    notice = yield from receive(relatives.RELATED)
    if "elsewhere" not in study.memory:
        sites = study.plan.sites
        verdicts = take(notice, "verdicts", "u", len(sites), None)[sites.index(study.keyring.site)]
        if len(verdicts) < len(order):
            raise ProtocolError("The coordinator's verdicts do not fit this site's sketches.")
        _set_aside(study, (verdicts[: len(order)] ^ pad)[np.argsort(order)][:n])
    yield from answer(relatives.RECOUNT, lambda _: {"rows": words(study.dataset.n_rows)})
    study.pooled_rows = int(take((yield from receive(relatives.REMAINING)), "rows", "i"))
    if study.pooled_rows <= study.dataset.n_rows:
        raise ProtocolError("The coordinator reports no rows beyond this site's own.")


def _sketches(
    study: GenotypeStudy, own: SharedSecret, order: Array, pad: Array, _: Arrays
) -> Arrays:
    """The rows that pad the list are random signs, and so related to nobody."""
    assert study.secret
    used, extra = study.scaling.used, len(order) - study.dataset.n_rows
    chosen, bits = study.shared.select(used), relatives.sketch_bits(len(used))
    if (varying := np.count_nonzero(chosen.uncommon)) < bits:
        raise InputError(
            f"Only {varying:,} of the {len(used):,} shared variants vary in "
            f"{study.dataset.source}, which is too few for a sketch to hide them.",
            "Create the study without --relatives, or agree on common variants for --extract.",
        )
    turns = np.where(study.secret.bits("sketch", len(used)) ^ chosen.swapped, -1, 1)
    memory = study.dataset.options.memory_bytes
    signs, excess = sketch(chosen.matrix, chosen.columns, turns, bits, memory)
    signs = np.vstack([signs, own.words("signs", extra * bits // 64).reshape(extra, bits // 64)])
    excess = np.append(excess, excess[own.words("excess", extra) % len(excess)])
    return {"signs": signs[order], "excess": excess[order], "pad": pad}


def _set_aside(study: GenotypeStudy, verdicts: Array) -> None:
    reasons = reasons_of(study)
    elsewhere = np.zeros(len(reasons))
    elsewhere[reasons == Reason.FITTED] = verdicts / relatives.VERDICT_UNIT
    related = elsewhere > 0
    # A relative of one of these people shares in their relatives elsewhere.
    kin = study.memory.get("kin", np.empty((0, 3)))
    row, relative = kin[:, :2].T.astype(np.int64)
    np.add.at(elsewhere, row, kin[:, 2] * elsewhere[relative])
    if related.any():
        hashes = partial(guards.hashes, study.everyone)
        set_aside_later(study, related, Reason.RELATED_ACROSS_SITES, hashes)
        study.shared.use(study.dataset.matrix(study.shared.own))
    study.memory["elsewhere"] = np.minimum(elsewhere, 1)
