"""Tells a site that its file does not fit the others', or waits for the one whose file does not."""

from functools import partial
from typing import Any

import numpy as np

from fedpca.steps.study import Study, Turns, answer
from fedpca_common.arrays import Arrays, unpack_json
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.steps.mending import MEND
from fedpca_common.transport.wire import printable


def run(study: Study[Any, Any]) -> Turns[None]:
    yield from answer(MEND, partial(_wait, study))


def _wait(study: Study[Any, Any], asked: Arrays) -> Arrays:
    match unpack_json(asked["misfit"]):
        case {"sites": list(sites), "cause": str(cause), "next_step": str(next_step)}:
            if study.keyring.site in sites:
                raise InputError(printable(cause), printable(next_step))
            return {"waits": np.ones((), np.uint8)}
    raise ProtocolError("The coordinator's account of a misfit is malformed.")
