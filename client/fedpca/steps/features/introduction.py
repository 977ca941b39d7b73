"""The first round, which every kind of data has."""

from typing import Any

import numpy as np

from fedpca.steps.study import Study, Turns, answer, receive
from fedpca_common.arrays import Array, pack_json
from fedpca_common.steps.features import KEYS, introduction


def introduce(study: Study[Any, Any], **listing: Array) -> Turns[None]:
    plan, kind = study.plan, study.dataset.kind
    limit = np.array(study.limits.min_nonzero, np.int64)
    arrays = {"kind": pack_json(kind), **listing, "min_nonzero": limit}
    if plan.masked:
        arrays["key"] = study.keyring.announcement()
    yield from answer(introduction(kind, plan.masked), lambda _: arrays)
    if plan.masked:
        study.keyring.admit((yield from receive(KEYS)))
