import gzip
import json

import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.rows import limits, records_of
from tests.ingestion.shop import HEADER, TINY, Shop, fates


def test_a_field_past_the_limit_rejects_its_row_and_an_unused_one_does_not(shop):
    long = "x" * (limits.FIELD_BYTES + 1)
    assert shop.load(f"user,item,time,note\nu,{long},1,\nu,{long[1:]},2,{long * 3}\n") == (1, 1, 0, 0)
    assert "limit of 65,536 bytes" in shop.column("reason", "rejected")[0]


@pytest.mark.parametrize("start", [HEADER + "u,a,1\nu,", HEADER + 'u,a,1\nu,"', '{"user": 1}\n\n{"user": "'])
def test_a_row_past_the_limit_is_refused_before_the_file_is_unpacked(shop, start):
    endless = gzip.compress(start.encode()) + gzip.compress(b"x" * 2**23) * 2000
    with pytest.raises(InputError, match=r"line 3: .*limit of 4,194,304 bytes"):
        shop.load(endless)


def test_columns_past_the_limit_are_refused(shop):
    def wide(count):
        return f"user,item,time,{','.join(f'c{k}' for k in range(count - 3))}\nu,a,1{',' * (count - 3)}\n"

    with pytest.raises(InputError, match="limit is 10,000"):
        shop.load(wide(limits.COLUMNS + 1))
    assert shop.load(wide(limits.COLUMNS)) == (1, 0, 0, 0)


def test_long_lists_and_deep_nesting_reject_their_rows(tmp_path):
    shop = Shop(tmp_path, passed_over="shown", context="tags")
    row = {"user": "u", "item": "a", "time": 1}
    most = list(range(limits.LIST_LENGTH))
    rows = [{"shown": most, "tags": most}, {"shown": [*most, "x"]}, {"tags": [*most, "x"]}]
    lines = [json.dumps(row | more) for more in rows]
    lines += [json.dumps(row)[:-1] + f', "x": {"[" * depth}{"]" * depth}}}' for depth in (63, 64, 100_000)]
    assert shop.load("\n".join(lines), "log.jsonl") == (2, 4, 0, 0)
    assert [
        "limit of 10,000" in reason or "limit of 64" in reason for reason in shop.column("reason", "rejected")
    ] == [True] * 4


def test_a_basket_past_the_limit_is_rejected_whole(shop, monkeypatch):
    shop.events["time_format"] = "unix"
    monkeypatch.setattr(limits, "BASKET_ROWS", 8)
    frame = pd.DataFrame({"user": ["robot", "a", "b"] * 8 + ["robot"], "item": "i", "time": 1})
    assert fates(shop.ingest(events=frame, sizes=TINY)) == (16, 9, 0, 0)
    assert set(shop.rows("file", "user", kind="rejected")) == {("dataframe 1", "robot")}
    assert records_of(frame, shop.settings, 0).block["user"].to_pylist() == shop.column("user")
    with pytest.raises(InputError, match=r"limit of .* rows; check events\.basket"):
        shop.ingest(events=frame.assign(user="robot", time=2))
