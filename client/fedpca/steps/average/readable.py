"""Sends the site's basis as it is."""

from typing import Any

import numpy as np

from fedpca.steps.average.basis import Basis
from fedpca.steps.study import Study, Turns, answer
from fedpca_common.steps.average import BASIS


def run(study: Study[Any, Any]) -> Turns[None]:
    basis, rows = Basis(study), np.array(study.rows.n_rows, np.int64)
    yield from answer(BASIS, lambda _: {"basis": basis.columns, "rows": rows})
