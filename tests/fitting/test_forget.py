import json
from pathlib import Path

import pandas as pd
import pytest
import zarr

from streamrec.errors import InputError
from streamrec.features.hashing import hash_text
from streamrec.pipelines.fitting import learning
from streamrec.records import VISITOR_MARK
from streamrec.storage import Conflict
from streamrec.storage.commits import Ref, checksum
from streamrec.storage.layers import StoredLayer
from tests.fitting.shop import USERS, day, lately, scores
from tests.watching.conftest import post

GONE = USERS[3]


def holders(shop, needle):
    """The kinds of object, and the other files, whose decoded bytes hold `needle`."""
    found = {
        path.name for path, data in shop.files().items() if needle in data and "objects" not in path.parts
    }
    for folder in Path(shop.store.location, "objects").iterdir():
        if any(needle in array[:].tobytes() for _, array in zarr.open_group(folder, mode="r").arrays()):
            found.add(folder.name.rsplit("-", 2)[0])
        if folder.name.startswith("snapshot-users"):
            group = (folder / "zarr.json").read_bytes()
            layer = StoredLayer(shop.store, Ref(name=folder.name, checksum=checksum(group), size=0))
            if any(needle in layer.one(position) for position in range(len(layer.hashes))):
                found.add("snapshot-users")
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
    known.write("later.csv", lately(day(5)).assign(returned=False))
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


@pytest.mark.parametrize("user", [GONE, "never-learned"])
def test_rows_that_were_in_the_source_but_not_yet_read_stay_out(shop, user):
    shop.fit(0)
    shop.write("unread.csv", day(40, users=[user, USERS[0]]))
    assert ("holds nothing" in shop.run("forget", "--user", user)) == (user != GONE)
    assert shop.fit().recommend(user).guest
    assert holders(shop, user.encode()) == set()
    assert len(shop.load().history(USERS[0])) > 6


def test_forget_wants_a_user(shop):
    shop.fit(0)
    before = shop.files()
    for arguments in (["--user", ""], [], [GONE]):
        with pytest.raises(InputError, match="--user"):
            shop.run("forget", *arguments)
    assert shop.files() == before


@pytest.mark.parametrize("user", [GONE, "anna.b@example.com", "Jörg M"])
def test_a_malformed_line_of_the_user_is_not_stored_again(shop, user):
    def line(who, number):
        return json.dumps({"user": who, "item": "i1", "time": "2024-01-05", "id": f"j{number}"})

    text = f"{line(user, 1)}\n{line(user, 2)[:-9]}\n{line('user-30', 3)[:-9]}\n"
    (shop.folder / "logs/first.jsonl").write_text(text)
    shop.fit(0)
    assert len(shop.run("info", "--rejected").splitlines()) == 2
    shop.run("forget", "--user", user)
    (shop.folder / "logs/again.jsonl").write_text(f"{line('user-0', 4)}\n{text}")
    shop.fit()
    shown = shop.run("info", "--rejected").splitlines()
    assert shown and all("user-30" in row for row in shown)


@pytest.mark.parametrize(
    "form",
    [
        ["--user", "user-1", "user-2", "007"],
        ["--user", "user-1", "--user", "user-2", "--user", "007"],
        "user-1\nuser-2\n007",
        '\ufeff007\r\n\r\n"user-1"\r\n user-2 \r\n',
        "user\nuser-1\nuser-2\n007\n",
        "asked;User\nmonday;user-1\nmonday;user-2\nfriday;007\n",
    ],
)
def test_many_users_go_in_one_commit(shop, form):
    shop.write("day.csv", day(0, users=["user-0", "user-1", "user-2", "007", "7"]))
    shop.fit()
    if isinstance(form, str):
        (shop.folder / "gone.csv").write_bytes(form.encode())
        form = ["--users", shop.folder / "gone.csv"]
    assert "Version 2 erases 3 users: 21 events" in shop.run("forget", *form)
    assert shop.load().users() == ["7", "user-0"]


def test_a_table_of_users_without_their_column_is_refused(shop):
    shop.fit(0)
    (shop.folder / "gone.csv").write_text("asked,who\nmonday,user-1\n")
    with pytest.raises(InputError, match="column 'user'"):
        shop.run("forget", "--users", shop.folder / "gone.csv")


@pytest.mark.parametrize("given", ["anna-1", "phone-1", "tablet-1"])
def test_forget_follows_a_login_by_either_id_but_not_to_another_account(shop, given):
    def visits(number, *pairs):
        users, devices = zip(*pairs)
        return day(number, len(pairs))[::3].assign(user=users, device=devices)

    shop.values["events"]["visitor"] = "device"
    anonymous = [(None, "phone-1"), (None, "family-1"), (None, "tablet-1"), (None, "desk-1")]
    logins = [("anna-1", "phone-1"), ("anna-1", "family-1"), ("bo-1", "family-1"), ("bo-1", "desk-1")]
    shop.write("day.csv", visits(0, *anonymous, *logins))
    shop.fit()
    waiting = visits(1, (None, "phone-1"), ("anna-1", "tablet-1"), ("bo-1", "family-1"))
    post(shop, events=json.loads(waiting.to_json(orient="records", date_format="iso")))
    assert "and 3 linked ids: 7 events" in shop.run("forget", "--user", given)
    shop.write(
        "again.csv",
        visits(0, *anonymous, *logins).assign(id=None)[[True] * 3 + [False] + [True] * 2 + [False] * 2],
    )
    model = shop.fit()
    blocks = [shop.store.read_table(entry.ref) for entry in shop.store.head().entries("block")]
    assert [user for block in blocks for user in block["user"].to_pylist()] == [
        f"{VISITOR_MARK}desk-1",
        *["bo-1"] * 3,
    ]
    for gone in ("anna-1", "phone-1", "tablet-1"):
        assert model.recommend(gone).guest and holders(shop, gone.encode()) == set()
    assert len(model.history("bo-1")) >= 2


def test_a_snapshot_that_ends_after_forget_leaves_no_file_with_the_user(shop):
    shop.fit(0)
    learning.unlearn(draft := shop.store.head().draft("fit"))
    with pytest.raises(Conflict):
        learning.learn(shop.store, shop.settings, draft, lambda done: shop.run("forget", "--user", GONE))
    assert holders(shop, GONE.encode()) == set()
    assert holders(shop, hash_text(GONE).tobytes()) == {"forgotten"}
    assert "whole" in shop.run("verify")
