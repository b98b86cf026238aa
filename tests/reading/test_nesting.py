import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import Sizes
from streamrec.rows import limits
from tests.ingestion.shop import TINY, Shop, fates

NAMES = pytest.mark.parametrize("name", ["log.jsonl", "log.parquet"])


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, item="items.id", quantity="items.n")


def log(*lists):
    items = [listed and [{"id": item, "n": 2} for item in listed] for listed in lists]
    return pd.DataFrame({"user": "u", "time": range(1, len(lists) + 1), "Items": items})


@NAMES
@pytest.mark.parametrize("sizes", [TINY, Sizes()])
def test_each_listed_item_is_a_row_with_its_events_line(shop, name, sizes):
    shop.save(name, log("ab", [], "c", None, ["d", "", "e"], "f"))
    assert fates(shop.ingest(sizes=sizes)) == (6, 3, 0, 0)
    assert shop.rows("item", "first") == list(zip("abcdef", [True, False, True, True, False, True]))
    assert shop.column("line", "rejected") == [2, 4, 5] and set(shop.column("quantity")) == {2}


@NAMES
def test_a_nested_log_that_grew_is_read_from_where_it_stopped(shop, name):
    for lists in (["ab"], ["ab", "cd"]):
        shop.save(name, log(*lists))
        assert fates(shop.ingest()) == (2, 0, 0, 0)
    assert shop.column("item") == list("abcd")


@NAMES
def test_an_event_with_too_many_items_is_one_rejected_row(shop, name):
    shop.save(name, log("a", "b" * (limits.LIST_LENGTH + 1), "c"))
    assert fates(shop.ingest()) == (2, 1, 0, 0) and shop.column("item") == ["a", "c"]
    assert "limit of 10,000" in shop.column("reason", "rejected")[0]


def test_odd_events_spoil_no_others(shop):
    items = ['{"id": "a", "n": 1}', '[{"id": "b"}, 7, null, {"id": ["x"]}]', '[{"id": "cut', '"text"']
    text = "".join(f'{{"user": "u", "time": 1, "items": {each}}}\n' for each in items)
    assert shop.load(text) == (2, 5, 0, 0) and shop.column("item") == ["a", "b"]


def test_a_file_whose_events_all_list_nothing_is_accounted_for(shop):
    shop.save("a.jsonl", log("a"))
    shop.ingest()
    assert shop.load('{"user": "u", "time": 2, "items": []}\n', "b.jsonl") == (0, 1, 0, 0)


@NAMES
def test_a_misspelled_field_is_an_error_that_lists_the_others(tmp_path, name):
    shop = Shop(tmp_path, item="Items.sku")
    shop.save(name, log("a"))
    with pytest.raises(InputError, match=r"no column 'Items.sku'; it has .*Items\.id, Items\.n\."):
        shop.ingest()
