"""Array types, and text carried as an array of bytes."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedpca_common.errors import ProtocolError

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]

# A 512-bit integer, least significant limb first.
WIDE = np.dtype([("limbs", "<u8", (8,))])


def pack_json(value: object) -> Array:
    """Carry names, settings or a summary in a parcel or an .npz file."""
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


def unpack_json(array: Array) -> Any:
    try:
        return json.loads(array.tobytes())
    except (ValueError, RecursionError) as error:
        raise ProtocolError("A text array does not hold JSON.") from error


def unpack_names(array: Array) -> list[str]:
    names = unpack_json(array)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ProtocolError("A list of names holds something else.")
    return names


def take(arrays: Arrays, name: str, kind: str, *shape: int | None) -> Array:
    """Return the other party's array once it is what the protocol says.

    `kind` is a NumPy kind ("f", "i" or "u"). None in `shape` allows any length.
    """
    array = arrays.get(name)
    if array is None or array.dtype.kind != kind:
        raise ProtocolError(f"The array {name!r} is missing or has the wrong type.")
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise ProtocolError(f"The array {name!r} has shape {array.shape}; expected {shape}.")
    if kind == "f" and not np.isfinite(array).all():
        raise ProtocolError(f"The array {name!r} holds values that are not finite.")
    return array
