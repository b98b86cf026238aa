import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError, RequestError
from streamrec.pipelines import exporting
from streamrec.pipelines.exporting import export_lists
from tests.serving.shop import write_products


@pytest.mark.parametrize("exclude_seen", [False, True])
def test_export_holds_every_users_list_once(fitted, client, tmp_path, monkeypatch, exclude_seen):
    monkeypatch.setattr(exporting, "_ROWS_A_PART", 25)
    done = export_lists(fitted / "shop.store", tmp_path / "lists.parquet", 4, exclude_seen, client)
    lists, model = pd.read_parquet(tmp_path / "lists.parquet"), streamrec.load(fitted / "shop.store")
    assert list(lists.columns) == ["user", "rank", "item", "score"]
    assert (done.users, done.rows) == (lists.user.nunique(), len(lists)) == (30, 120)
    for user, rows in lists.groupby("user"):
        top = model.recommend(user, n=4, exclude_seen=exclude_seen)
        assert (list(rows["rank"]), list(rows.item)) == ([1, 2, 3, 4], top.items)
        assert list(rows.score) == list(top.scores)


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
        export_lists(shop / "shop.store", out, client=client)
    assert [file.read_text() for file in out.parent.iterdir()] == ["yesterday"]


def test_wrong_arguments_are_named(fitted, client, tmp_path):
    for out, message in ((tmp_path, "is a folder"), (tmp_path / "no/lists.parquet", "No such file")):
        with pytest.raises(InputError, match=message):
            export_lists(fitted / "shop.store", out, client=client)
    with pytest.raises(RequestError, match=r"^n: "):
        export_lists(fitted / "shop.store", tmp_path / "lists.parquet", n=0, client=client)
