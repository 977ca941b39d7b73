"""The short cuts that large parcels take give the same bytes as the plain way."""

from contextlib import closing

import numpy as np
import pytest

from fedpca_common import framing
from fedpca_common.database import Database
from fedpca_common.parcel import CHUNK_BYTES, Parcel
from fedpca_proto.v1.study_pb2 import AnswerRequest

SIZES = [8, 120, 128, 2**14, CHUNK_BYTES, 4 * CHUNK_BYTES, 5 * CHUNK_BYTES + 8]


def arrays(size):
    return {"x": np.random.default_rng(size).integers(0, 256, size, np.uint8)}


@pytest.mark.parametrize("size", SIZES)
def test_frames_are_what_protobuf_writes_and_reads(size):
    parcel, field = Parcel.pack(arrays(size)), AnswerRequest.CHUNK_FIELD_NUMBER
    plain = [AnswerRequest(chunk=chunk).SerializeToString() for chunk in parcel.chunks()]
    assert list(framing.frames(parcel, field)) == plain
    parse = framing.parser(AnswerRequest.FromString, field)
    assert b"".join(parse(frame).chunk for frame in plain) == parcel.body.tobytes()


@pytest.mark.parametrize("size", SIZES[3:])
def test_a_stored_parcel_comes_back_whole(tmp_path, size):
    with closing(Database(tmp_path / "x.db", "", 1)) as database:
        with database.packed(arrays(size)) as (parcel, draft), database.transaction():
            database.keep("owner", "name", draft)
        stored = database.parcel("owner", "name")
        assert stored.header == parcel.header == Parcel.pack(arrays(size)).header
        assert b"".join(path.read_bytes() for path in database.folder.iterdir()) in (
            b"",
            parcel.body.tobytes(),
        )
    np.testing.assert_array_equal(stored.body, arrays(size)["x"])
