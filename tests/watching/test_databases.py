"""`watch` and `fit` on a real PostgreSQL."""

import pytest

from tests.postgres import postgres  # noqa: F401
from tests.processes import programs, until  # noqa: F401
from tests.watching.conftest import logged, post

pytestmark = pytest.mark.slow


def sell(first, last):
    columns = "g, 'user-' || g % 8, 'i' || g % 30, timestamp '2024-01-01' + g * interval '1 s', g / 7"
    return f"insert into sales select {columns} from generate_series({first}, {last}) g"


@pytest.fixture
def database(shop, postgres):  # noqa: F811
    postgres.execute('create table sales (n int, "user" text, item text, time timestamp, batch int)')
    shop.values["events"] |= {"path": postgres.address, "query": "select * from sales", "cursor": "batch"}
    return postgres


def test_watch_follows_a_table_and_reports_an_outage_while_it_lasts(shop, database, watchers):
    shop.values["events"]["id"] = "n"
    watcher = watchers(shop)
    watcher.round()
    for first, last in ((1, 10), (11, 20)):
        database.execute(sell(first, last))
        watcher.until(lambda last=last: shop.store.head(missing_ok=True).totals.events == last)
    database.stop()
    watcher.until(lambda: watcher.metric("problems") == 1)
    database.start()
    database.execute(sell(21, 30))
    watcher.until(lambda: shop.store.head().totals.events == 30 and not watcher.metric("problems"))
    assert sorted(map(int, logged(shop))) == list(range(1, 31)) and not shop.store.head().totals.duplicates


def test_a_lock_is_reported_and_posted_events_go_on(shop, database, watchers, capsys):
    def events():
        return shop.store.head(missing_ok=True).totals.events

    shop.values["events"]["id"] = "n"
    database.execute(sell(1, 10))
    watcher = watchers(shop)
    watcher.until(lambda: events() == 10)
    with database.connect(autocommit=False) as holder, holder.cursor() as cursor:
        cursor.execute("lock table sales")
        cursor.execute(sell(11, 20))
        watcher.until(lambda: watcher.metric("problems") == 1)
        post(shop, events=[{"n": 99, "user": "ann", "item": "i1", "time": "2024-02-01"}])
        watcher.until(lambda: events() == 11)
        assert watcher.metric("problems") == 1 and "lock timeout" in capsys.readouterr().err
        holder.commit()
    watcher.until(lambda: events() == 21 and not watcher.metric("problems"))


def test_a_kill_during_a_read_loses_and_doubles_nothing(shop, database, programs):  # noqa: F811
    """The query waits at one row for a lock, so that the kill comes amid its rows."""
    del shop.values["events"]["id"]
    shop.values["events"]["query"] = (
        "select *, case when n = 40000 then pg_advisory_lock_shared(1)::text end as waits from sales"
    )
    shop.values["events"]["context"] = ["waits"]
    database.execute(sell(1, 1000))
    shop.fit()
    database.execute(sell(1001, 50_000))
    with database.connect() as holder, holder.cursor() as cursor:

        def waiting():
            cursor.execute("select count(*) from pg_locks where locktype = 'advisory' and not granted")
            return cursor.fetchall()[0][0]

        cursor.executescript("select pg_advisory_lock(1)")
        fit = programs("python", "-m", "streamrec", "fit", shop.config)
        until(lambda: waiting() or fit.poll() is not None)
        assert fit.poll() is None, fit.output
        fit.kill_family()
    assert shop.store.head().totals.events == 1000
    database.execute(sell(50_001, 50_010))
    programs("python", "-m", "streamrec", "fit", shop.config).succeeds()
    times = [
        shop.store.read_table(entry.ref)["time"].to_pylist() for entry in shop.store.head().entries("block")
    ]
    assert sorted(time // 10**6 % 86_400 for block in times for time in block) == list(range(1, 50_011))
    assert "whole" in shop.run("verify")
