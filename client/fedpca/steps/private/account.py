"""Adds to a site's result what only that site may know of its clipping."""

from dataclasses import replace

from fedpca.steps.features.table import TableStudy
from fedpca_common.arrays import Arrays


def conclude(study: TableStudy, _: Arrays) -> None:
    facts = study.fit.facts
    own = facts.site and replace(facts.site, clipped_cells=int(study.memory["clipped"].sum()))
    study.fit = replace(study.fit, facts=replace(facts, site=own))
