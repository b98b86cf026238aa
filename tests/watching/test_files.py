import io

from tests.fitting.shop import ITEMS, USERS, day, scores
from tests.watching.conftest import age, ids, logged, post, rows


def text(number, header=False):
    return day(number).to_csv(index=False, header=header)


def append(path, content):
    with path.open("a") as file:
        file.write(content)


def test_new_growing_and_rotated_files_give_the_ranker_of_one_fit(shop, watchers):
    watcher, live = watchers(shop), shop.folder / "logs" / "live.csv"
    watcher.round()
    append(live, text(0, header=True))
    watcher.round()
    append(live, text(1))
    watcher.round()
    append(live, text(2))
    live.rename(live.with_suffix(".csv.1"))
    append(live, text(3, header=True))
    watcher.round()
    shop.write("other.csv", day(4))
    watcher.round()
    assert watcher.metric("rows_total", fate="events") == 5 * len(day(0))
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1, 2, 3, 4))
    shop.write("newcomers.csv", day(5, users=["newcomer"]))
    watcher.round()
    assert shop.info()["users"] == len(USERS) + 1


def test_the_last_rows_of_a_log_that_is_rotated_out_of_the_path_are_learned(shop, watchers):
    live = shop.folder / "logs" / "live.csv"
    shop.values["events"]["path"] = str(live)
    append(live.with_suffix(".csv.2"), text(0, header=True))  # never asked for
    append(live, text(1, header=True))
    watcher = watchers(shop)
    watcher.round()
    append(live, text(2))
    live.rename(live.with_suffix(".csv.1"))
    append(live, text(3, header=True))
    watcher.round()
    assert logged(shop) == ids(rows(1) + rows(2) + rows(3))


def test_a_half_written_line_waits_for_its_end(shop, watchers):
    watcher, live = watchers(shop), shop.folder / "logs" / "live.csv"
    append(live, text(0, header=True)[:-3])
    watcher.round()
    assert logged(shop) == ids(rows(0)[:-1])
    append(live, text(0)[-3:])
    watcher.round()
    assert logged(shop) == ids(rows(0))


def test_a_last_row_without_a_newline_waits_until_the_file_has_settled(shop, watchers):
    watcher, live = watchers(shop), shop.folder / "logs" / "live.csv"
    append(live, text(0, header=True).rstrip())
    watcher.round()
    assert logged(shop) == ids(rows(0)[:-1])
    age(live)
    watcher.round()
    append(live, "\n" + text(1))
    watcher.round()
    assert logged(shop) == ids(rows(0) + rows(1))
    assert shop.store.head().totals.to_json()["read"] == 2 * len(day(0))


def test_a_half_written_parquet_file_waits(shop, watchers):
    watcher, path, whole = watchers(shop), shop.folder / "logs" / "day.parquet", io.BytesIO()
    day(0).to_parquet(whole)
    path.write_bytes(whole.getvalue()[:-100])
    watcher.round()
    assert (logged(shop), watcher.metric("files_set_aside_total")) == ([], 0)
    path.write_bytes(whole.getvalue())
    watcher.round()
    assert logged(shop) == ids(rows(0))


def test_a_bad_file_is_reported_once_and_the_rest_go_on_until_it_is_mended(shop, watchers, capsys):
    shop.write("bad.csv", day(1).rename(columns={"time": "when"}))
    shop.write("good.csv", day(0))
    watcher = watchers(shop)
    for _ in range(3):
        post(shop, events=rows(2))
        watcher.round()
    assert logged(shop) == ids(rows(0) + rows(2))
    assert capsys.readouterr().err.count("bad.csv has no column 'time'") == 1
    assert watcher.metric("files_set_aside_total") == watcher.metric("problems") == 1
    shop.write("bad.csv", day(1))
    watcher.round()
    assert logged(shop) == ids(rows(0) + rows(1) + rows(2))
    assert watcher.metric("problems") == 0


def test_a_bad_catalogue_and_a_bad_log_are_problems_until_they_are_mended_or_removed(shop, watchers):
    (shop.folder / "items.csv").write_text("no,such,columns\n1,2,3\n")
    shop.write("bad.csv", day(1).drop(columns="time"))
    watcher = watchers(shop)
    for _ in range(2):
        watcher.round()
        assert watcher.metric("problems") == 2
    (shop.folder / "logs" / "bad.csv").unlink()
    ITEMS.to_csv(shop.folder / "items.csv", index=False)
    age(shop.folder / "items.csv")
    watcher.round()
    assert watcher.metric("problems") == 0


def test_a_changed_catalogue_is_learned_without_waiting_for_it_to_settle(shop, watchers):
    shop.values["watch"] = {"settle_seconds": 3600}
    version, watcher = shop.fit(0).version, watchers(shop)
    ITEMS.assign(kind="sale").to_csv(shop.folder / "items.csv", index=False)
    watcher.until(lambda: shop.store.latest_version() > version)
    assert len(shop.load().recommend(n=30, where={"kind": "sale"}).items) == 30


def test_an_idle_watcher_changes_nothing(shop, watchers):
    shop.fit(0)
    (shop.folder / "logs" / "day-0.csv").touch()
    before, watcher = shop.files(), watchers(shop)
    for _ in range(3):
        watcher.round()
    assert shop.files() == before
