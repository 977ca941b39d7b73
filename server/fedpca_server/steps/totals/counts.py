"""The round of counts, as every kind of data has it."""

from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto.secret import passes
from fedpca_common.protocol.rounds import Round
from fedpca_server.steps.study import Rounds, Study, check_counts


class Counts(NamedTuple):
    """`common`: enough rows differ from the rest. `widespread`: enough sites have a value."""

    observed: Array
    common: Array
    widespread: Array
    total: Arrays


def count(study: Study, round_: Round, **sizes: int) -> Rounds[Counts]:
    question = {"enough": np.array(study.strictest("min_nonzero"), np.int64)}
    total = (
        yield from study.ask(round_, question, check=None, residual=0, d=study.dim, **sizes)
    ).total
    observed = total["observed"].astype(np.int64)
    check_counts(study.n_rows, observed)
    widespread = total["sites"] >= study.strictest("min_sites")
    return Counts(observed, passes(total["common"]), widespread, total)
