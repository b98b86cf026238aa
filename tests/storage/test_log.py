import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from streamrec.storage import Commit, Ref, Store, log

KINDS = ("items", "users", "block")


def rows(store, commit, after=0):
    return [
        (kind, row) for kind, table in log.records(store, commit, after) for row in table["time"].to_pylist()
    ]


def test_compaction_keeps_the_order_of_records_from_any_version_on(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "RUN", 3)
    store, head, expected, random = Store(tmp_path), Commit(), [], np.random.default_rng(0)
    for version in range(1, 20):
        head = head.draft("test")
        sizes = dict(zip(KINDS, random.integers(0, 3, 3)))
        for kind in reversed(KINDS):
            columns = {"time": 10 * version + np.arange(sizes[kind]), "first": np.ones(sizes[kind], bool)}
            head.append(kind, [store.write_table(kind, pa.table(columns))])
        expected += [(kind, 10 * version + row) for kind in KINDS for row in range(sizes[kind])]
        log.compact(store, head)
    assert len(head.log) < 15
    for after in range(20):
        assert rows(store, head, after) == [record for record in expected if record[1] // 10 > after]


@given(st.lists(st.sampled_from([1, 20, 500, 40_000, log.FULL_ROWS]), min_size=1, max_size=7))
def test_compaction_leaves_few_tables_and_rewrites_each_row_only_a_few_times(sizes):
    entries, written = [], 0
    for commit in range(1000):
        if len(run := log._small_run(entries)) >= log.RUN:
            written += (merged := sum(entry.ref.rows for entry in run))
            entries[-len(run) :] = [sized(merged)]
        entries.append(sized(sizes[commit % len(sizes)]))
    total = sum(entry.ref.rows for entry in entries)
    assert len(entries) <= 3 * log.RUN + 2 * log.RUN * total / log.FULL_ROWS
    assert written <= 8 * total


def sized(rows):
    return log.Entry(kind="block", ref=Ref(name="block", checksum="", size=0, rows=rows), first=0, last=0)
