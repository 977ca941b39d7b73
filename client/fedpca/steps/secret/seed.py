"""The first site seals a seed for each of the others. The rest add zeros to that sum."""

from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag

from fedpca.steps.study import Study, Turns, answer, receive, words
from fedpca_common.arrays import Arrays, take
from fedpca_common.crypto.secret import SharedSecret
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.secret import POOL, SEED

# Each pair's key seals one message.
_NONCE = bytes(12)


def run(study: Study[Any, Any]) -> Turns[None]:
    keyring, sites = study.keyring, study.plan.sites

    def seal(_: Arrays) -> Arrays:
        sealed = np.zeros((len(sites), 6), np.uint64)
        for row, peer in enumerate(sites[1:] if study.is_first else (), 1):
            message = keyring.masker.sealer(peer).encrypt(_NONCE, keyring.seed, None)
            sealed[row] = np.frombuffer(message, "<u8")
        return {"rows": words(study.dataset.n_rows), "sealed": sealed}

    yield from answer(SEED, seal)
    notice = yield from receive(POOL)
    study.pooled_rows, seed = int(take(notice, "rows", "i")), keyring.seed
    if study.pooled_rows <= study.dataset.n_rows:
        raise ProtocolError("The coordinator reports no rows beyond this site's own.")
    if not study.is_first:
        sealed = take(notice, "sealed", "u", len(sites), 6)[sites.index(keyring.site)]
        try:
            seed = keyring.masker.sealer(sites[0]).decrypt(_NONCE, sealed.tobytes(), None)
        except InvalidTag:
            raise ProtocolError(f"The secret is not the one that {sites[0]} sealed.") from None
    study.memory["seed"] = np.frombuffer(seed, np.uint8)
    conclude(study, {})


def conclude(study: Study[Any, Any], _: Arrays) -> None:
    """A result of the first release is not rotated, and has no seed."""
    if "seed" in study.memory:
        study.secret = SharedSecret(study.memory["seed"].tobytes())
