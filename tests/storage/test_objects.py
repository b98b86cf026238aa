import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from streamrec.features.hashing import hash_texts
from streamrec.records import BLOCK
from streamrec.storage import Damaged, Store, objects

ARRAYS = {
    "weights": np.linspace(0, 1, 3001, dtype=np.float32),
    "zeros": np.zeros((700, 3)),
    "flags": np.array([True, False, True]),
    "strided": np.arange(12).reshape(3, 4).T,
    "scalar": np.array(7, np.uint8),
    "empty": np.empty((0, 5), np.int32),
    "records": np.ones(900, [("item", "<i4"), ("counts", "<f4", (2,))]),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "SMALL_BYTES", 1000)
    monkeypatch.setattr(objects, "CHUNK_BYTES", 5000)
    return Store(tmp_path / "store")


def test_arrays_come_back_equal_and_writable(store):
    arrays, meta = pickle.loads(pickle.dumps(store)).read_arrays(store.write_arrays("test", ARRAYS, {"a": 1}))
    assert meta == {"a": 1}
    assert list(arrays) == list(ARRAYS)
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned


def test_equal_arrays_of_many_chunks_have_one_checksum(store):
    arrays = {"values": np.random.default_rng(0).random(20_000)}
    assert len({store.write_arrays("test", arrays).checksum for _ in range(3)}) == 1


def test_plain_zarr_reads_an_object(store):
    group = zarr.open_group(
        Path(store.location, "objects", store.write_arrays("test", ARRAYS).name), mode="r"
    )
    np.testing.assert_array_equal(group["weights"][:], ARRAYS["weights"])
    place = group.attrs["arrays"]["strided"]
    packed = np.ndarray(place["shape"], place["dtype"], group["packed"][:], place["offset"])
    np.testing.assert_array_equal(packed, ARRAYS["strided"])


def test_a_missing_or_changed_file_is_never_read_as_data(store):
    ref = store.write_arrays("test", ARRAYS)
    paths = [path for path in Path(store.location).rglob("*") if path.is_file()]
    assert len(paths) > 10
    for path in paths:
        data = path.read_bytes()
        path.unlink()
        with pytest.raises(Damaged, match=f"{path.name} is missing"):
            store.read_arrays(ref)
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        with pytest.raises(Damaged, match=f"{path.name} is damaged"):
            store.read_arrays(ref)
        path.write_bytes(data)


VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.int8(): st.integers(-128, 127),
    pa.int32(): st.integers(0, 9),
    pa.float64(): st.floats(allow_nan=False),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=3),
    pa.list_(pa.string()): st.lists(st.none() | st.text(max_size=2), max_size=2),
}


@given(st.lists(st.fixed_dictionaries({f.name: st.none() | VALUES[f.type] for f in BLOCK}), max_size=5))
def test_any_table_comes_back_equal(tmp_path_factory, rows):
    store = Store(tmp_path_factory.mktemp("store"))
    whole = pa.Table.from_pylist(rows, BLOCK)
    table = pa.concat_tables([whole.slice(1), whole])
    ref = store.write_table("block", table)
    assert store.read_table(ref).equals(table)
    assert store.read_table(ref, ["occasion", "user"]).equals(table.select(["occasion", "user"]))


def test_hashes_that_follow_from_their_ids_take_no_room_and_can_be_read_alone(store):
    ids = pa.array([f"u{number % 7}" for number in range(100)])
    table = pa.table(
        {"user": ids, "user_hash": hash_texts(ids), "item": ids, "item_hash": hash_texts(ids) + 1}
    )
    ref = store.write_table("block", table)
    assert {"user_hash", "item_hash"} & set(store.read_arrays(ref)[0]) == {"item_hash"}
    assert store.read_table(ref).equals(table)
    assert store.read_table(ref, ["user_hash"]).equals(table.select(["user_hash"]))


def test_spills_last_until_their_job_ends(store):
    table = pa.table({"a": [1, 2]})
    with store.scratch() as scratch:
        assert pickle.loads(pickle.dumps(scratch)).read(scratch.write(table)).equals(table)
    assert store.files.names("scratch") == []
