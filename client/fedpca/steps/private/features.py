"""A site introduces itself with the plan's features, since its cells decide which it has."""

import numpy as np

from fedpca.steps.features.introduction import introduce
from fedpca.steps.features.table import TableStudy
from fedpca.steps.study import Turns
from fedpca_common.arrays import pack_json


def run(study: TableStudy) -> Turns[None]:
    yield from introduce(
        study,
        features=pack_json(study.shared.features),
        levels=pack_json({}),
        named=np.ones((), np.uint8),
        subset=np.zeros((), np.uint8),
    )
