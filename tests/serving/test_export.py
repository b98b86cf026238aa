import json
import threading

import pandas as pd
import pytest
from typer.testing import CliRunner

import streamrec
from streamrec.errors import InputError, RequestError
from streamrec.pipelines import exporting
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.exporting import Cluster, export_lists
from streamrec.recommender import Recommender
from streamrec.storage import Store
from tests.processes import until
from tests.serving.shop import write_orders, write_products, write_shop


@pytest.mark.parametrize("exclude_seen", [False, True])
def test_export_holds_every_users_list_once(fitted, client, tmp_path, monkeypatch, exclude_seen):
    monkeypatch.setattr(exporting, "_ROWS_A_PART", 25)
    done = export_lists(
        fitted / "shop.store",
        tmp_path / "lists.parquet",
        cluster=Cluster(client),
        n=4,
        exclude_seen=exclude_seen,
    )
    lists, model = pd.read_parquet(tmp_path / "lists.parquet"), streamrec.load(fitted / "shop.store")
    assert list(lists.columns) == ["user", "rank", "item", "score", "name"]
    assert (done.users, done.rows) == (lists.user.nunique(), len(lists)) == (30, 120)
    for user, rows in lists.groupby("user"):
        top = model.recommend(user, n=4, exclude_seen=exclude_seen)
        assert (list(rows["rank"]), list(rows.item)) == ([1, 2, 3, 4], top.items)
        assert (list(rows.score), list(rows["name"])) == (list(top.scores), top.names)


def test_export_gives_the_fields_that_the_command_names(fitted, client, tmp_path):
    out = tmp_path / "lists.parquet"
    rules = ["--fields", "brand,department", "--variety", "0.5", "--where", "name~no. 1"]
    with client.as_current():
        assert (
            CliRunner().invoke(app, ["export", str(fitted / "shop.store"), str(out), *rules]).exit_code == 0
        )
    rows = pd.read_parquet(out).query("user == 'u1'")
    top = streamrec.load(fitted / "shop.store").recommend(
        "u1", fields=["brand", "department"], variety=0.5, where={"name": {"contains": "no. 1"}}
    )
    assert (list(rows.item), rows[["brand", "department"]].to_dict("list")) == (top.items, top.fields)


def test_unavailable_item_is_in_no_exported_list_and_lists_stay_full(shop, client):
    best = streamrec.load(shop / "shop.store").recommend("u0").items[0]
    write_products(shop, hidden=[best])
    streamrec.fit(shop / "streamrec.toml", client=client)
    export_lists(shop / "shop.store", shop / "lists.parquet")
    lists = pd.read_parquet(shop / "lists.parquet")
    assert best not in set(lists.item)
    assert len(lists) == 300


def test_failed_export_leaves_the_old_file_and_no_draft(shop, client, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "lists.parquet"
    out.write_text("yesterday")
    for file in (shop / "shop.store").rglob("zarr.json"):
        file.unlink()
    with pytest.raises(streamrec.StreamrecError):
        export_lists(shop / "shop.store", out, cluster=Cluster(client))
    assert [file.read_text() for file in out.parent.iterdir()] == ["yesterday"]


def test_export_outlasts_the_retirement_of_its_version(shop, client, monkeypatch):
    config, first = shop / "streamrec.toml", streamrec.load(shop / "shop.store")
    config.write_text(config.read_text() + "[retention]\nversions = 2\ndays = 0\n")

    def commit_meanwhile(*_):
        for day in (1, 2, 3):
            write_orders(shop, day)
            streamrec.fit(config, client=client)

    monkeypatch.setattr(exporting, "check_store", commit_meanwhile)
    assert (
        export_lists(shop / "shop.store", shop / "lists.parquet", cluster=Cluster(client)).version
        == first.version
    )
    lists = pd.read_parquet(shop / "lists.parquet")
    assert list(lists.score[lists.user == "u1"]) == first.recommend("u1").scores
    assert first.version not in Store(shop / "shop.store").versions()


def test_export_replaces_an_earlier_one_but_never_a_source(tmp_path, client):
    config, catalogue = write_shop(tmp_path), tmp_path / "products.parquet"
    pd.read_csv(tmp_path / "products.csv").to_parquet(catalogue)
    config.write_text(config.read_text().replace("products.csv", catalogue.name))
    streamrec.fit(config, client=client)
    with pytest.raises(InputError, match="The store learns from"):
        export_lists(tmp_path / "shop.store", catalogue, cluster=Cluster(client))
    assert len(pd.read_parquet(catalogue)) == 60
    for n in (1, 2):
        export_lists(tmp_path / "shop.store", tmp_path / "lists.parquet", n=n, cluster=Cluster(client))
    assert len(pd.read_parquet(tmp_path / "lists.parquet")) == 60


def test_interrupted_export_stops_its_tasks(fitted, client, tmp_path, monkeypatch):
    asked, go_on, recommend = [], threading.Event(), Recommender.recommend_many

    def held(model, user, **options):
        asked.append(user)
        go_on.wait(60)
        return recommend(model, user, **options)

    def interrupt(*_):
        until(lambda: asked)
        raise KeyboardInterrupt

    monkeypatch.setattr(exporting, "_USERS_A_REPORT", 1)
    monkeypatch.setattr(Recommender, "recommend_many", held)
    monkeypatch.setattr(exporting, "follow", interrupt)
    states = [worker.state for worker in client.cluster.workers.values()]
    with pytest.raises(KeyboardInterrupt):
        export_lists(
            fitted / "shop.store",
            tmp_path / "lists.parquet",
            cluster=Cluster(scheduler=client.scheduler.address),
        )
    until(lambda: all(task.state == "cancelled" for state in states for task in state.executing.copy()))
    go_on.set()
    until(lambda: not any(state.executing for state in states))
    assert len(asked) <= len(states)
    assert not list(tmp_path.iterdir())


def test_command_shows_its_progress_apart_from_its_result(fitted, client, tmp_path):
    words = [
        "export",
        fitted / "shop.store",
        tmp_path / "lists.parquet",
        "--scheduler",
        client.scheduler.address,
    ]
    ran = CliRunner().invoke(app, list(map(str, words)))
    assert ran.stdout.startswith("Wrote 300 rows for 30 users")
    assert "of 30 users" in ran.stderr


def test_name_with_a_colon_is_a_file(fitted, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "at-10:00").mkdir()
    export_lists(fitted / "shop.store", "at-10:00/lists.parquet", cluster=Cluster(client))
    assert len(pd.read_parquet(tmp_path / "at-10:00/lists.parquet")) == 300


def test_wrong_arguments_are_named(fitted, client, tmp_path):
    with pytest.raises(InputError, match="a file on this machine"):
        export_lists(fitted / "shop.store", "s3://shop/lists.parquet", cluster=Cluster(client))
    mistakes = {".": "is a folder", "no/lists.parquet": "No such file", "orders.csv": "ends in .parquet"}
    for name, message in mistakes.items():
        with pytest.raises(InputError, match=message):
            export_lists(fitted / "shop.store", tmp_path / name, cluster=Cluster(client))
    with pytest.raises(RequestError, match=r"^n: "):
        export_lists(fitted / "shop.store", tmp_path / "lists.parquet", n=0, cluster=Cluster(client))


def run(client, *words):
    words = [*map(str, words), "--scheduler", client.scheduler.address]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_export_for_given_users_conditions_and_a_shelf_is_recommend_many(shop, client):
    config, out = shop / "streamrec.toml", shop / "mail.parquet"
    config.write_text(config.read_text() + "[shelves.mail]\nn = 3\nexclude_seen = true\n")
    (shop / "users.txt").write_text("u7\nstranger\nu2\n")
    options = ["--users", shop / "users.txt", "--where", "department=dairy", "--shelf", "mail"]
    assert run(client, "export", config, out, *options).startswith("Wrote 9 rows for 3 users")
    model = streamrec.load(shop / "shop.store")
    lists = model.recommend_many(
        ["u7", "stranger", "u2"], 3, exclude_seen=True, where={"department": "dairy"}
    )
    assert pd.read_parquet(out).drop(columns="name").to_dict("list") == lists.to_dict("list")
    with pytest.raises(RequestError, match="Did you mean 'mail'"):
        run(client, "export", config, out, "--shelf", "mial")


def test_an_audience_from_the_cluster_is_the_librarys(fitted, client, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_USERS_A_REPORT", 1)
    store, out = fitted / "shop.store", tmp_path / "audience.parquet"
    model = streamrec.load(store)
    found = json.loads(run(client, "audience", store, "p4", "-n", 12, "--json", "--out", out))
    assert found == pd.read_parquet(out).to_dict("list") == model.audience("p4", 12).to_dict("list")
    (tmp_path / "users.csv").write_text("name,customer\nAda,u3\n")
    assert "u3" in run(client, "audience", store, "p4", "--users", tmp_path / "users.csv").splitlines()[-1]
