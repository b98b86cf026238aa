"""The order of learning, with outcomes and shown lists among the baskets."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from streamrec.storage.interleaving import ARRIVAL, Interleaver


def series(random, rank, count):
    """Rows in order, cut into tables at random. Each is named by the place that it should get."""
    keys = sorted(zip(random.integers(1, 5, count).tolist(), random.integers(0, 6, count).tolist()))
    names = [f"{arrival} {time} {rank} {place:03}" for place, (arrival, time) in enumerate(keys)]
    rows = pa.table({ARRIVAL: [key[0] for key in keys], "time": [key[1] for key in keys], "user": names})
    rows = rows.append_column("item", rows["user"])
    if rank == 0:
        rows = rows.append_column("sequence", [np.arange(count)]).append_column("first", [[True] * count])
    cuts = [0, *sorted(random.integers(0, count, 4).tolist()), count]
    return names, iter([rows[start:stop] for start, stop in pairwise(cuts)])


@pytest.mark.parametrize("seed", range(20))
def test_rows_go_by_version_time_and_kind_wherever_the_tables_end(seed):
    random = np.random.default_rng(seed)
    names, tables = zip(*(series(random, rank, int(random.integers(1, 40))) for rank in range(3)))
    rows, expected = Interleaver(*tables), sorted(name for some in names for name in some)
    early, late = ([name for t in rows.before(end) for name in t["user"].to_pylist()] for end in (3, np.inf))
    assert early == [name for name in expected if name < "3"]
    assert early + late == expected
