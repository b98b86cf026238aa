import pandas as pd
import pytest

from streamrec.errors import InputError, StoreError
from tests.fitting.shop import day, scores


@pytest.fixture
def spoiled(shop):
    """Version 1 is good. Version 2 adds a bad file and a good one, and version 3 another good one."""
    shop.fit(0)
    shop.write("bad.csv", day(1))
    shop.fit(2)
    shop.fit(3)
    return shop


def test_a_rollback_restores_a_version_lists_its_losses_and_can_be_undone(spoiled):
    latest = scores(spoiled.load())
    said = spoiled.run("rollback", 1)
    assert all(
        f"Withdrew 36 events from {spoiled.folder}/logs/{name}.csv" in said for name in ("bad", "day-3")
    )
    assert "day-0" not in said
    assert scores(spoiled.load()) == scores(spoiled.load(version=1))
    assert {"version": 4, "events": 36, "withdrawn": 108}.items() <= spoiled.info().items()
    assert spoiled.fit().version == 4
    assert "Brought back 36 events" in spoiled.run("rollback", 3)
    assert scores(spoiled.fit()) == latest
    assert {"version": 5, "events": 144, "withdrawn": 0}.items() <= spoiled.info().items()


@pytest.mark.parametrize("look_first", [pytest.param(False, marks=pytest.mark.slow), True])
def test_reapplying_all_but_a_source_equals_a_store_that_never_saw_it(spoiled, look_first):
    if look_first:
        spoiled.run("rollback", 1)
    spoiled.run("rollback", 1, "--except", "bad.csv")
    assert scores(spoiled.fit(4)) == scores(spoiled.twin().fit(0, 2, 3, 4))
    assert {"events": 144, "withdrawn": 36}.items() <= spoiled.info().items()


@pytest.mark.slow
def test_a_withdrawn_file_stays_out_of_a_reread_until_it_is_corrected(spoiled):
    spoiled.run("rollback", 1, "--except", "bad.csv")
    spoiled.values["events"]["basket"] = False
    spoiled.fit(rebuild=True)
    assert spoiled.info()["events"] == 108
    spoiled.write("bad.csv", day(1).assign(user="user-0"))
    spoiled.fit()
    assert spoiled.info()["events"] == 144


@pytest.mark.slow
def test_a_reread_refuses_to_lose_the_part_of_a_grown_file_that_was_not_withdrawn(shop):
    shop.fit(0)
    shop.write("day-0.csv", pd.concat([day(0), day(1)]))
    shop.fit()
    shop.run("rollback", 1)
    shop.values["events"]["basket"] = False
    with pytest.raises(InputError, match=r"day-0\.csv"):
        shop.fit(rebuild=True)
    assert shop.info()["events"] == 36


def test_a_rollback_that_cannot_be_done_says_why(spoiled):
    with pytest.raises(StoreError, match=r"no version 9\. It keeps 1, 2, 3"):
        spoiled.run("rollback", 9)
    with pytest.raises(InputError, match=r"no source 'bda\.csv'"):
        spoiled.run("rollback", 1, "--except", "bda.csv")
    spoiled.run("rollback", 1)
    with pytest.raises(StoreError, match="could double"):
        spoiled.run("rollback", 3, "--reapply")
    assert spoiled.store.latest_version() == 4


@pytest.mark.parametrize("ids", [pytest.param(True, marks=pytest.mark.slow), False])
def test_reapplying_does_not_double_events_that_were_sent_again_meanwhile(shop, ids):
    if not ids:
        del shop.values["events"]["id"]
    shop.fit(0)
    shop.fit(1)
    shop.run("rollback", 1)
    shop.fit(events=day(1)[18:])
    shop.run("rollback", 1, "--reapply")
    assert shop.info()["events"] == 72
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1))


@pytest.mark.slow
def test_a_rollback_over_a_reread_withdraws_nothing_and_allows_another(shop):
    expected = scores(shop.fit(0))
    shop.values["events"]["basket"] = False
    reread = scores(shop.fit(rebuild=True))
    shop.run("rollback", 1)
    assert scores(shop.load()) == expected and shop.info()["withdrawn"] == 0
    assert scores(shop.fit(rebuild=True)) == reread
