from contextlib import closing

import numpy as np
import pytest

from fedpca_common.storage.database import Database
from fedpca_common.transport.parcel import CHUNK_BYTES, Parcel


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("size", [2**14, CHUNK_BYTES, 5 * CHUNK_BYTES + 8])
def test_a_stored_parcel_comes_back_whole(tmp_path, size, durable):
    parcel = Parcel.pack({"x": np.random.default_rng(size).integers(0, 256, size, np.uint8)})
    with closing(Database(tmp_path / "x.db", "", durable=durable)) as database:
        with database.drafted(parcel) as draft, database.transaction():
            database.keep("owner", "name", draft)
        stored = database.parcel("owner", "name")
    assert stored.header == parcel.header
    np.testing.assert_array_equal(stored.body, parcel.body)
