"""Passes on the sealed seed, with the first masked sum."""

import numpy as np

from fedpca_common.steps.secret import POOL, SEED
from fedpca_server.steps.study import Rounds, Study, check_counts


def run(study: Study) -> Rounds[None]:
    total = (yield from study.ask(SEED, m=len(study.plan.sites))).total
    check_counts(n_rows := int(total["rows"]))
    study.report(n_rows=n_rows)
    study.announce(POOL, rows=np.array(n_rows, np.int64), sealed=total["sealed"])
