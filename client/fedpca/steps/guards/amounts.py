"""Dispersion and non-negative components are for amounts, so a site checks before it joins."""

from typing import Any

from fedpca.matrices.transformed import negative_columns
from fedpca.readers.tables.table import Table
from fedpca.steps.study import Study
from fedpca_common.errors import InputError, some_of


def run(study: Study[Table, Any]) -> None:
    table, plan = study.everyone, study.plan
    if plan.transform != "none":
        return
    if (negative := negative_columns(table.matrix, table.memory).nonzero()[0]).size:
        raise InputError(
            f"{'--nonnegative' if plan.nonnegative else '--variable-features'} is for counts and "
            f"amounts, and {table.source} has negative values in "
            f"{some_of([table.features[j] for j in negative])}.",
            "Pass data that is not centred, or leave those columns out with --exclude.",
        )
