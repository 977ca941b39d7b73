"""Drops the variants to which any site objects. The sum does not show which site did."""

import numpy as np

from fedpca_common.genetics.variants import Fate
from fedpca_common.steps.findings import SCREEN, SCREENED
from fedpca_server.steps.features.genotypes import announce_remaining
from fedpca_server.steps.study import Rounds, Study
from fedpca_server.steps.totals.genotypes import drop


def run(study: Study) -> Rounds[None]:
    failed = (yield from study.ask(SCREEN, d=study.dim)).total["objections"] != 0
    if failed.any():
        drop(study, np.where(failed, Fate.SITE_ARTEFACT, Fate.USED))
        announce_remaining(study, SCREENED)
