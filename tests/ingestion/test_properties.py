"""The store's contents follow from the rows alone, not from how they were written or cut up."""

import csv
import gzip
import json
import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest

from streamrec.pipelines.ingestion import Sizes
from streamrec.records import BLOCK, RETURN
from streamrec.rows import records_of
from tests.ingestion.shop import Shop, fates
from tests.naive.ingestion import commit_rows

SETTINGS = {"basket": "basket", "order": "order", "id": "id", "quantity": "quantity", "bad_outcome": "bad"}
CLOCKS = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p", None]


def random_log(draw, count):
    items = ["007", "7", "1.10", "Größe", 'a "b", c;\td|', "line\nbreak", "NA"]
    return [
        {
            "user": str(draw.randrange(5)),
            "item": draw.choice(items),
            "time": 1_514_000_000 + 3600 * draw.randrange(12),
            "order": draw.randrange(3),
            "basket": draw.choice([None, "b1", "b2", "b3"]),
            "id": draw.choice([None, f"e{draw.randrange(count)}", f"e{draw.randrange(count)}"]),
            "bad": draw.random() < 0.2,
            "quantity": draw.choice([1, 1, 1, 2.5, 0, -1]),
            "price": draw.choice([None, 3.0, 4.25]),
            "device": draw.choice([None, "phone", "tv"]),
        }
        for _ in range(count)
    ]


def write_somehow(draw, shop, name, rows):
    kind, clock = draw.choice(["csv", "csv", "jsonl", "parquet", "xlsx"]), draw.choice(CLOCKS)
    if clock:
        rows = [{**row, "time": datetime.fromtimestamp(row["time"], UTC).strftime(clock)} for row in rows]
    if kind in ("parquet", "xlsx"):
        shop.save(f"{name}.{kind}", pd.DataFrame(rows))
        return
    text = "".join(json.dumps({k: v for k, v in row.items() if v is not None}) + "\n" for row in rows)
    if kind == "csv":
        frame = pd.DataFrame(rows)[draw.sample(list(rows[0]), len(rows[0]))].rename(
            columns=draw.choice([str, str.upper])
        )
        quoting, ending = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), draw.choice(["\n", "\r\n"])
        text = frame.to_csv(index=False, sep=draw.choice(",;\t|"), quoting=quoting, lineterminator=ending)
        text = draw.choice(["", "\ufeff", "Orders\n\n"]) + text + draw.choice(["", "\n\n", "Total\n"])
    pack = draw.choice([bytes, gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
    shop.write(f"{name}.{kind}", pack(text.encode()))


def contents(block):
    return block.select([name for name in BLOCK.names if name not in ("source", "copy")]).to_pylist()


def random_sizes(draw):
    return Sizes(draw.choice([200, 10**6]), draw.choice([9, 25, 10**6]), block_rows=draw.choice([8, 10**6]))


@pytest.mark.parametrize("seed", range(10))
def test_any_format_dialect_and_partitioning_gives_the_same_store(tmp_path, seed):
    draw = random.Random(seed)
    rows, shop = random_log(draw, 80), Shop(tmp_path, {"attributes": "price"}, context="device", **SETTINGS)
    lines = Counter((row["user"], row["item"], row["basket"]) for row in rows)
    for number, row in enumerate(rows):  # in two files, these would be versions of one line
        if lines[row["user"], row["item"], row["basket"]] > 1:
            row["id"] = row["id"] or f"own-{number}"
    cuts = [0, *sorted(draw.sample(range(1, 80), draw.randrange(12))), 80]
    for number, (start, stop) in enumerate(pairwise(cuts)):
        write_somehow(draw, shop, f"part-{number}", rows[start:stop])
    ingested, expected = (
        shop.ingest(sizes=random_sizes(draw)),
        records_of(pd.DataFrame(rows), shop.settings, 0),
    )
    assert contents(shop.table()) == contents(expected.block)
    assert shop.table("items").equals(expected.items)
    assert (ingested.counts.to_json(), ingested.counts.read) == (expected.counts.to_json(), 80)
    assert all(shop.store.read_table(ref)["first"][0].as_py() for ref in ingested.tables["block"])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("basket", ["basket", None, False])
def test_commits_follow_the_rules_of_the_log(tmp_path, seed, basket):
    draw, lines, events, outcomes = random.Random(seed), {}, [], []
    shop = Shop(tmp_path, **SETTINGS | {"basket": basket, "bad_outcome": None})
    for _ in range(4):
        rows = random_log(draw, 40)
        learned, returns, duplicates = commit_rows(rows, lines, basket)
        skipped = len(rows) - len(learned) - duplicates
        ingested = shop.ingest(events=pd.DataFrame(rows), sizes=random_sizes(draw))
        assert fates(ingested) == (len(learned), 0, skipped, duplicates)
        events += [(row["user"], row["item"], row["time"] * 10**6, first) for row, first in learned]
        outcomes += [(row["user"], row["item"], row["time"] * 10**6) for row in returns]
    assert shop.rows("user", "item", "time", "first") == events
    assert shop.column("sequence") == list(range(len(events)))
    stored = shop.rows("user", "item", "time", "kind", kind="outcomes")
    assert sorted(row[:3] for row in stored if row[3] == RETURN) == sorted(outcomes)


@pytest.mark.parametrize("partitions", [1, 128, 129, 300])
def test_the_number_of_partitions_changes_nothing(tmp_path, partitions):
    frame, shop = pd.DataFrame(random_log(random.Random(0), 600)), Shop(tmp_path, **SETTINGS)
    shop.ingest(events=dd.from_pandas(frame, partitions), sizes=Sizes(task_rows=200))
    assert contents(shop.table()) == contents(records_of(frame, shop.settings, 0).block)
