"""Noise that no other party can draw again."""

import hashlib
from typing import Any

import numpy as np

from fedpca.steps.study import Study
from fedpca_common.arrays import Array
from fedpca_common.crypto.secret import SharedSecret


def private_words(study: Study[Any, Any], hidden: Array, count: int) -> Array:
    """`hidden` is what the noise will cover, which only this site knows.

    The first site has shared its seed, so that alone would not do. And the same question gets the
    same noise, which asking again cannot average away.
    """
    digest = hashlib.sha256(study.keyring.seed + np.ascontiguousarray(hidden).tobytes())
    return SharedSecret(digest.digest()).words("noise", count)
