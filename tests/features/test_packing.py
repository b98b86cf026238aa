"""A packed user loses nothing, and takes few bytes."""

import numpy as np
import pytest

from streamrec.features import packing
from streamrec.features.hashing import text_buffers
from streamrec.features.packing import pack, unpack, view
from streamrec.features.shards import table_of
from streamrec.features.users import KINDS
from tests.ranking.shops import catalogue, learned

EDGES = np.array([0, 1, -1, 127, 128, -128, -129, 32767, 32768, -32769, 2**31 - 1, -(2**31)], np.int32)


def random_state(random, users):
    """Any words at all, with free rows and repeated ones among them."""

    def words(*shape):
        anything = random.integers(-(2**31), 2**31, shape).astype(np.int32)
        return np.where(random.random(shape) < random.random(), random.choice(EDGES, shape), anything)

    widths = np.tile(packing._WIDTHS, users)
    rows = random.choice([0, 1, 7, 8, 9, 700], len(widths))
    tables = [
        words(count, width)[random.integers(count, size=count)] * (random.random((count, 1)) < 0.7)
        for count, width in zip(rows, widths)
    ]
    id_lengths = random.integers(9, size=users).astype(np.int32)
    return {
        "user_lengths": id_lengths,
        "user_bytes": random.integers(256, size=id_lengths.sum()).astype(np.uint8),
        "counters_lengths": (rows * widths).astype(np.int32),
        "counters_sizes": rows.astype(np.int32),
        "totals": words(users, 2 * packing.TOTALS).view(np.int64),
        "recent": words(users, packing.RECENT),
        "habits": words(users, packing.PLACES).view(np.float32),
        "counters": np.concatenate([np.zeros(0, np.int32), *(table.ravel() for table in tables)]),
    }


def bits(state):
    return {key: (array.dtype, array.shape, array.tobytes()) for key, array in state.items()}


@pytest.mark.parametrize("users", [0, 1, 2, 30])
def test_any_words_come_back_whole(users):
    state = random_state(np.random.default_rng(users), users)
    assert bits(unpack(pack(state))) == bits(state)


def test_a_users_bytes_do_not_depend_on_who_is_packed_with_them():
    packed = pack(random_state(np.random.default_rng(0), 12))
    for user in range(len(packed)):
        assert pack(unpack(packed[user : user + 1])) == packed[user : user + 1]


def test_a_view_has_the_tables_that_were_packed():
    state = random_state(np.random.default_rng(1), 5)
    bounds, data = text_buffers(pack(state))
    users = view(data, bounds[:-1], np.zeros(5, np.uint64))
    tables = [table_of(users, row, kind) for row in range(5) for kind in range(KINDS)]
    np.testing.assert_array_equal(np.concatenate(tables), state["counters"])
    np.testing.assert_array_equal(users.totals, state["totals"])


def test_a_user_who_came_once_takes_a_quarter_of_their_tables():
    log = [(f"u{user}", [f"i{(user + 7 * at) % 200}" for at in range(8)], user) for user in range(100)]
    state = learned(log, catalogue(200, 50)).ranker.shard_state(0)
    assert len(text_buffers(pack(state))[1]) < sum(array.nbytes for array in state.values()) / 4
