"""The first round, which every kind of data has."""

from typing import Any

import numpy as np

from fedpca.steps.study import Study, Turns, answer, receive
from fedpca_common.arrays import Array, pack_json
from fedpca_common.steps.features import KEYS, introduction


def introduce(study: Study[Any, Any], **listing: Array) -> Turns[None]:
    plan, kind = study.plan, study.dataset.kind
    limits = {
        name: np.array(getattr(study.limits, name), np.int64)
        for name in ("min_nonzero", "min_sites")
    }
    arrays = {"kind": pack_json(kind), **listing, **limits}
    if plan.masked:
        arrays["key"] = study.keyring.announcement()
    yield from answer(introduction(kind, plan.masked), lambda _: arrays)
    if plan.masked:
        study.keyring.admit((yield from receive(KEYS)))
