"""Parcels: named arrays as one checked run of bytes, for the wire and for the disk."""

import hashlib
import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from isal import isal_zlib

from fedpca_common.arrays import WIDE, Array, Arrays
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.limits import MAX_PARCEL_ARRAYS, MAX_PARCEL_BYTES
from fedpca_proto.v1 import common_pb2

CHUNK_BYTES = 2**20
_LEAST_CHUNK_BYTES = 2**16

_DTYPES: dict[str, np.dtype[Any]] = {
    **{
        code: np.dtype("<" + code)
        for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i8", "f4", "f8")
    },
    "wide": WIDE,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class Spec(NamedTuple):
    """The element type (a code of the wire format) and shape of one array."""

    dtype: str
    shape: tuple[int, ...] = ()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _DTYPES[self.dtype].itemsize

    def __str__(self) -> str:
        return f"{self.dtype}[{'x'.join(map(str, self.shape))}]"


Layout: TypeAlias = Mapping[str, Spec]


def layout_of(arrays: Arrays) -> Layout:
    return {name: Spec(_CODES[array.dtype], array.shape) for name, array in arrays.items()}


def describe(layout: Layout) -> str:
    return " ".join(f"{name}:{spec}" for name, spec in layout.items())


def _padded(size: int) -> int:
    return -(-size // 8) * 8


def _length(layout: Layout) -> int:
    length = sum(_padded(spec.nbytes) for spec in layout.values())
    if length > MAX_PARCEL_BYTES:
        raise InputError(
            f"A message of {length:,} bytes is past the limit of {MAX_PARCEL_BYTES:,}.",
            "Use fewer features or fewer components.",
        )
    return length


@dataclass(frozen=True)
class ParcelHeader:
    """What a parcel holds. One that came through `from_proto` is consistent and bounded."""

    layout: Layout
    length: int
    digest: bytes

    @classmethod
    def from_proto(cls, message: common_pb2.ParcelHeader) -> Self:
        layout = {spec.name: Spec(spec.dtype, tuple(spec.shape)) for spec in message.arrays}
        if not len(layout) == len(message.arrays) <= MAX_PARCEL_ARRAYS:
            raise ProtocolError("A parcel has repeated names or too many arrays.")
        for name, spec in layout.items():
            extent = math.prod(max(size, 1) for size in spec.shape[:3])
            if spec.dtype not in _DTYPES or len(spec.shape) > 3 or extent > 2**48 or len(name) > 64:
                raise ProtocolError("A parcel has an array of an unknown type or shape.")
        if message.length != _length(layout) or len(message.digest) != 32:
            raise ProtocolError("A parcel's length or digest does not fit its arrays.")
        return cls(layout, message.length, message.digest)

    def to_proto(self) -> common_pb2.ParcelHeader:
        specs = [
            common_pb2.ArraySpec(name=name, dtype=spec.dtype, shape=spec.shape)
            for name, spec in self.layout.items()
        ]
        return common_pb2.ParcelHeader(arrays=specs, length=self.length, digest=self.digest)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.from_proto(common_pb2.ParcelHeader.FromString(data))

    def to_bytes(self) -> bytes:
        return self.to_proto().SerializeToString()


def _views(layout: Layout, body: Array) -> dict[str, Array]:
    views, start = {}, 0
    for name, spec in layout.items():
        stop = start + spec.nbytes
        views[name] = body[start:stop].view(_DTYPES[spec.dtype]).reshape(spec.shape)
        start = _padded(stop)
    return views


def _body_of(arrays: Arrays) -> Array:
    layout = layout_of(arrays)
    length = _length(layout)
    if [array.nbytes for array in arrays.values()] == [length]:
        return np.ascontiguousarray(*arrays.values()).reshape(-1).view(np.uint8)
    body = np.zeros(length, np.uint8)
    for name, view in _views(layout, body).items():
        view[...] = arrays[name]
    return body


@dataclass(frozen=True)
class Parcel:
    """A header and its body, a flat array of bytes."""

    header: ParcelHeader
    body: Array

    @classmethod
    def pack(cls, arrays: Arrays) -> Self:
        """A lone array may be shared, not copied, so it must not change afterwards."""
        layout, body = layout_of(arrays), _body_of(arrays)
        return cls(ParcelHeader(layout, body.size, hashlib.sha256(body.data).digest()), body)

    def arrays(self) -> dict[str, Array]:
        """Views into the body."""
        return _views(self.header.layout, self.body)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """They begin small and grow, so that a slow link or one that is cut still delivers some."""
        at = start
        while at < self.body.size:
            size = min(max((at - start) // 3, _LEAST_CHUNK_BYTES), CHUNK_BYTES)
            yield self.body[at : at + size].tobytes()
            at += size


def deflate(chunk: bytes, level: int) -> bytes:
    """Lists and rounded questions shrink by a good part. Level 0 only wraps the chunk."""
    return isal_zlib.compress(chunk, level) if level else zlib.compress(chunk, 0)


def inflate(packed: bytes) -> bytes:
    try:
        return isal_zlib.decompressobj().decompress(packed, CHUNK_BYTES)
    except isal_zlib.error:  # type: ignore[misc]
        raise ProtocolError("A parcel has a chunk that cannot be unpacked.") from None


class Tally:
    """Checks arriving chunks against the length and digest that their header declared.

    gRPC ends a cancelled upload like a complete one, so only `verify` can tell them apart.
    """

    def __init__(self, header: ParcelHeader) -> None:
        self.header = header
        self.received = 0
        self._hash = hashlib.sha256()

    def add(self, chunk: bytes) -> None:
        self.received += len(chunk)
        if not chunk or self.received > self.header.length:
            raise ProtocolError("A parcel has an empty chunk, or more bytes than it declared.")
        self._hash.update(chunk)

    def verify(self) -> None:
        if self.received < self.header.length:
            raise ProtocolError(
                f"A parcel was cut short at {self.received:,} of {self.header.length:,} bytes."
            )
        if self._hash.digest() != self.header.digest:
            raise ProtocolError("A parcel does not match its digest.")


class Assembly(Tally):
    """Collects a parcel's chunks in memory."""

    def __init__(self, header: ParcelHeader) -> None:
        super().__init__(header)
        self._body = np.empty(header.length, np.uint8)

    def add(self, chunk: bytes) -> None:
        start = self.received
        super().add(chunk)
        self._body[start : self.received] = np.frombuffer(chunk, np.uint8)

    def finish(self) -> Parcel:
        self.verify()
        return Parcel(self.header, self._body)
