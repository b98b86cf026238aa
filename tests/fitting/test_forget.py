from pathlib import Path

import pandas as pd
import pytest
import zarr

from streamrec.errors import InputError
from streamrec.features.hashing import hash_text
from streamrec.pipelines.fitting import learning
from streamrec.storage import Conflict
from tests.fitting.shop import USERS, day, scores

GONE = USERS[3]


def holders(shop, needle):
    """The kinds of object, and the other files, whose decoded bytes hold `needle`."""
    found = {
        path.name for path, data in shop.files().items() if needle in data and "objects" not in path.parts
    }
    for folder in Path(shop.store.location, "objects").iterdir():
        if any(needle in array[:].tobytes() for _, array in zarr.open_group(folder, mode="r").arrays()):
            found.add(folder.name.rsplit("-", 2)[0])
    return found


@pytest.fixture
def known(shop):
    """A store with the user in every kind of record, in several versions, and in a withdrawn block."""
    pd.DataFrame({"user": USERS, "age": "young"}).to_csv(shop.folder / "users.csv", index=False)
    shop.values["users"] = {"path": str(shop.folder / "users.csv"), "id": "user", "attributes": ["age"]}
    shop.values["events"]["bad_outcome"] = "returned"
    theirs = day(0).query("user == @GONE")
    news = [day(1).assign(returned=False), theirs[:1].assign(returned=True), theirs[1:2].assign(time="never")]
    for number, events in enumerate(
        [day(0).assign(returned=False), pd.concat(news), day(2).assign(returned=False)]
    ):
        shop.write(f"day-{number}.csv", events)
        shop.fit()
    shop.run("rollback", 2)
    return shop


def test_forget_erases_a_user_from_every_file_of_every_version(known):
    others = [user for user in USERS if user != GONE]
    before, totals = scores(known.load(), others), known.info()
    assert holders(known, GONE.encode()) == {"block", "outcomes", "rejected", "users", "snapshot-users"}
    assert "shortlists" in holders(known, hash_text(GONE).tobytes())
    assert "12 events, 1 outcomes, 1 user rows and 1 rejected rows" in known.run("forget", "--user", GONE)
    assert holders(known, GONE.encode()) == set()
    assert holders(known, hash_text(GONE).tobytes()) == {"forgotten"}
    assert scores(known.load(), others) == before
    assert [known.info()[key] - totals[key] for key in ("read", "events", "users")] == [0, -12, -1]
    assert "whole" in known.run("verify")
    assert all(known.load(version).recommend(GONE).guest for version in range(1, 6))
    known.run("rollback", 3)
    assert (known.info()["events"], known.info()["withdrawn"]) == (90, 0)
    assert holders(known, GONE.encode()) == set()


def test_erased_rows_do_not_come_back_but_later_ones_are_learned(known):
    known.run("forget", "--user", GONE)
    assert known.fit().recommend(GONE).guest
    assert known.fit(rebuild=True).recommend(GONE).guest
    known.values["events"]["basket"] = False
    known.fit(rebuild=True)
    assert known.info()["events"] == 60 and holders(known, GONE.encode()) == set()
    known.write("later.csv", day(5).assign(returned=False))
    assert not known.fit().recommend(GONE).guest


def test_another_users_mistyped_year_does_not_keep_later_events_out(shop):
    shop.write("days.csv", pd.concat([day(0), day(1, 1).assign(time=pd.Timestamp("2099-01-01"))]))
    shop.fit()
    shop.run("forget", "--user", GONE)
    shop.write("later.csv", day(2, users=[GONE]).assign(time=pd.Timestamp.now() + pd.Timedelta(days=1)))
    assert not shop.fit().recommend(GONE).guest


def test_rows_that_were_skipped_do_not_bring_the_user_back_once_they_count(shop):
    shop.values["events"] |= {"type": "type", "weights": {"buy": 1}}
    days = [day(0).assign(type="buy"), day(1).assign(type="view"), day(2, users=USERS[:1]).assign(type="buy")]
    shop.write("days.csv", pd.concat(days))
    shop.fit()
    shop.run("forget", "--user", GONE)
    shop.values["events"]["weights"] = {"buy": 2, "view": 1}
    assert shop.fit(rebuild=True).recommend(GONE).guest


def test_forgetting_an_unknown_user_changes_nothing(shop):
    shop.fit(0)
    before = shop.files()
    assert "holds nothing of user 'user-'" in shop.run("forget", "--user", "user-")
    with pytest.raises(InputError, match="is empty"):
        shop.run("forget", "--user", "")
    assert shop.files() == before


def test_a_snapshot_that_ends_after_forget_leaves_no_file_with_the_user(shop):
    shop.fit(0)
    learning.unlearn(draft := shop.store.head().draft("fit"))
    with pytest.raises(Conflict):
        learning.learn(shop.store, shop.settings, draft, lambda done: shop.run("forget", "--user", GONE))
    assert holders(shop, GONE.encode()) == set()
    assert holders(shop, hash_text(GONE).tobytes()) == {"forgotten"}
    assert "whole" in shop.run("verify")
