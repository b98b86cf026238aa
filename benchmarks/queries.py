"""Ingesting through a query over two files, and from PostgreSQL, beside the same rows as one CSV."""

import argparse
import os
import shutil
import tempfile
import timeit
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.csv

from benchmarks.ingestion import MEMORY_LIMIT, time_ingestion, write_log
from streamrec.pipelines.reading.pieces import ReadRequest
from streamrec.pipelines.reading.sql.cursors import Cursor
from streamrec.pipelines.reading.sql.databases import Database
from streamrec.pipelines.reading.sql.polling import database_place
from tests.postgres import PASSWORD, Postgres


def compare(label, log, warm_up, **source):
    figures = [time_ingestion(log, warm_up, 2, source=each) for each in ({}, source)]
    for name, (seconds, used, memory, _) in zip(("one CSV", label), figures):
        print(f"{name:<24} {seconds:6.1f} s  CPU {used:5.1f} s  peak {memory:4.0f} MB (limit {MEMORY_LIMIT})")
    wall, cpu = (figures[1][place] / figures[0][place] for place in (0, 1))
    print(f"{wall:.2f} times as long (at most 2), and {cpu:.2f} times the CPU", flush=True)


def time_polls(server, source):
    """An idle poll of `watch`, beside the count of the whole table that finds late rows."""
    database = Database("events.query", server.address, source["query"], "UTC", 2)
    cursor = Cursor(database, source["cursor"])
    place = database_place(database, cursor, "")
    bookmark = place.scan(place, ReadRequest({"user": "events.user"})).bookmark
    idle, whole = (
        min(timeit.repeat(partial(cursor.recount, bookmark, each), number=1, repeat=9))
        for each in (False, True)
    )
    print(f"an idle poll takes {idle * 1e3:.0f} ms, {idle / whole:.2f} of counting the whole table")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="a tenth of them come from PostgreSQL")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as temporary, tempfile.TemporaryDirectory() as home:
        folder = Path(temporary)
        warm_up, log = write_log(folder / "warm-up.csv", 1000), write_log(folder / "log.csv", rows)
        for name, columns in {
            "orders": "distinct basket, user, time",
            "lines": "basket, item, event",
        }.items():
            duckdb.sql(f"select {columns} from '{log}' order by basket").write_csv(f"{folder}/{name}.csv")
        query = "from 'lines.csv' join 'orders.csv' using (basket)"
        compare(f"{rows:,} rows joined", log, warm_up, path=[], query=query, folder=temporary)

        if not shutil.which("initdb"):
            print("PostgreSQL is not on the PATH: micromamba create -p DIR -c conda-forge postgresql")
            return
        os.environ["PGPASSWORD"] = PASSWORD
        server = Postgres(Path(home))
        server.start()
        try:
            with server.connect() as connection, connection.cursor() as cursor:
                cursor.adbc_ingest("sales", pyarrow.csv.read_csv(write_log(log, rows // 10)))
            server.execute("create index on sales (event)", "vacuum analyze sales")
            source = {"path": server.address, "query": "select * from sales", "cursor": "event"}
            compare(f"{rows // 10:,} from PostgreSQL", log, warm_up, **source)
            time_polls(server, source)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
