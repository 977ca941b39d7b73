"""Messages that hold only a chunk, written and read without the protobuf library.

The bytes on the wire are the same, but the library would copy each chunk five more times.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpca_common.parcel import CHUNK_BYTES, Parcel

_LENGTH_DELIMITED = 2


def _prefix(field: int, size: int) -> bytes:
    """The tag of a bytes field numbered below 16, and its size as a varint."""
    prefix = bytearray([field << 3 | _LENGTH_DELIMITED])
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(prefix) + bytes([size])


def frames(parcel: Parcel, field: int) -> Iterator[bytes]:
    """The parcel's body as serialized messages, each with a chunk in this field."""
    for start in range(0, parcel.body.size, CHUNK_BYTES):
        chunk = np.ascontiguousarray(parcel.body[start : start + CHUNK_BYTES]).data
        yield _prefix(field, len(chunk)) + chunk


def serialize(message: Any) -> bytes:
    """A message, or one that `frames` has already serialized."""
    return message if isinstance(message, bytes) else bytes(message.SerializeToString())


@dataclass(frozen=True)
class _WholeChunk:
    chunk: memoryview

    def HasField(self, name: str) -> bool:
        return name == "chunk"


def parser(parse: Callable[[bytes], Any], field: int) -> Callable[[bytes], Any]:
    """Read a full-sized chunk in place, and leave every other message to `parse`."""
    prefix = _prefix(field, CHUNK_BYTES)

    def parse_any(data: bytes) -> Any:
        if len(data) == len(prefix) + CHUNK_BYTES and data.startswith(prefix):
            return _WholeChunk(memoryview(data)[len(prefix) :])
        return parse(data)

    return parse_any
