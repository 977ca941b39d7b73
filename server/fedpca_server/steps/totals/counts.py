"""The round of counts, as every kind of data has it."""

from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto.secret import passes
from fedpca_common.errors import some_of
from fedpca_common.protocol.rounds import Round
from fedpca_server.steps.mending import MisfitError
from fedpca_server.steps.study import Rounds, Study, check_counts


class Counts(NamedTuple):
    """`common`: enough rows differ from the rest. `widespread`: enough sites have a value."""

    observed: Array
    common: Array
    widespread: Array
    total: Arrays


def count(study: Study, round_: Round, **sizes: int) -> Rounds[Counts]:
    question = {"enough": np.array(study.strictest("min_nonzero"), np.int64)}
    sizes |= {"d": study.dim, "m": len(study.plan.sites)}
    total = (yield from study.ask(round_, question, check=None, residual=0, **sizes)).total
    observed = total["observed"].astype(np.int64)
    check_counts(study.n_rows, observed)
    _check_files(study.plan.sites, total["file"])
    widespread = total["sites"] >= study.strictest("min_sites")
    return Counts(observed, passes(total["common"]), widespread, total)


def _check_files(sites: tuple[str, ...], tags: Array) -> None:
    _, group, sizes = np.unique(tags, return_inverse=True, return_counts=True)
    if twins := [site for site, size in zip(sites, sizes[group], strict=True) if size > 1]:
        raise MisfitError(
            f"The sites {some_of(twins)} joined with the same data, whose rows would count twice.",
            "Give each site its own file. If that is meant, pass --accept same-file.",
            twins,
        )
