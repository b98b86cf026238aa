"""Random stories of orders, corrections, returns, logins and `forget` give what a plain oracle says."""

import random
from functools import partial

import pandas as pd
import pytest

from streamrec.pipelines.fitting import run
from streamrec.pipelines.ingestion import Sizes
from tests.naive.orders import MOST_ACCOUNTS, person_of, purchases, standing_rows
from tests.orders.shop import ORDERS, START, TYPES, Shop, bought, days

ITEMS = ["tea", "jam", "oats", "figs", "rice"]
COLUMNS = ["id", "user", "device", "order", "item", "type", "quantity", "status", "time", "updated"]


class Story:
    """Rows in the order in which they happen. Times are whole days, and no two happenings share one."""

    def __init__(self, seed):
        self.draw, self.day, self.rows = random.Random(seed), 0, []
        self.accounts = [str(number) for number in range(1, 8)]
        # Visitors are numbered like the accounts. The first two are one person's, and the last is a till.
        self.devices = {
            "1": ["2"],
            "2": ["3"],
            "3": ["1", "4"],
            "4": ["4", "5", "6"],
            "5": [],
            "6": self.accounts,
        }

    def happenings(self, count):
        """Each is some rows that one export or request would hold."""
        kinds = [self.order] * 4 + [
            self.view,
            self.login,
            self.correct,
            self.correct,
            self.claim,
            self.refund,
        ] * 2
        for _ in range(count):
            self.day += 1
            rows = [row | {"updated": self.day} for row in self.draw.choice(kinds)()]
            self.rows += rows
            if rows:
                yield rows

    def _row(self, **cells):
        line = f"{self.day}-{cells.get('item')}"
        return dict.fromkeys(COLUMNS) | {"line": line, "id": line, "time": self.day, "status": "paid"} | cells

    def _shopper(self):
        device = self.draw.choice([None, *self.devices])
        users = [user for user in self.devices.get(device, self.accounts) if user in self.accounts]
        return {"user": self.draw.choice([None, self.draw.choice(users or [None])]), "device": device}

    def _an_order(self):
        lines = [row for row in standing_rows(self.rows, True) if row["type"] == "purchase"]
        order = self.draw.choice(lines)["order"] if lines else None
        return [row for row in lines if row["order"] == order]

    def order(self):
        cells = self._shopper() | {
            "order": f"o{self.day}",
            "status": self.draw.choice(["paid"] * 3 + ["pending"]),
        }
        items = self.draw.sample(ITEMS, self.draw.randint(1, 3))
        return [
            self._row(**cells, item=item, type="purchase", quantity=self.draw.randint(1, 2)) for item in items
        ]

    def view(self):
        shopper = self._shopper()
        return (
            [self._row(**shopper, item=f"seen-{self.day % 3}", type="view")] if any(shopper.values()) else []
        )

    def login(self):
        shopper = self._shopper()
        return [self._row(**shopper, type="login")] if all(shopper.values()) else []

    def correct(self):
        change = self.draw.choice([{"status": "paid"}, {"status": "failed"}, {"quantity": 3}])
        return [row | change for row in self._an_order() if self.draw.random() < 0.8]

    def claim(self):
        user = self.draw.choice(self.accounts)
        return [row | {"user": user} for row in self._an_order() if not (row["user"] or row["device"])]

    def refund(self):
        lines = self._an_order()
        if not lines:
            return []
        line = self.draw.choice(lines)
        forms = [
            {"order": line["order"], "item": None, "user": None},
            {"order": line["order"], "item": line["item"], "quantity": self.draw.choice([None, 1])},
        ]
        if line["user"]:
            forms.append({"order": None, "item": line["item"], "quantity": self.draw.choice([None, 1, 2])})
        return [self._row(**{"user": line["user"], "type": "refund"} | self.draw.choice(forms))]

    def forget(self):
        """Take an account out of the story, with its visitors, since their rows up to today stay out."""
        known = sorted({row["user"] for row in self.rows if row["user"]})
        if not known:
            return None
        account = self.draw.choice(known)
        customers = {row["user"] for row in self.rows if row["device"] == "6" and row["user"]}
        self.accounts = [other for other in self.accounts if other != account]
        theirs = [row for row in self.rows if person_of(row, self.rows) == account]
        for row in theirs:
            self.devices.pop(row["device"], None)
        gone = {row["order"] for row in theirs} - {None}
        self.rows = [row for row in self.rows if row not in theirs and row["order"] not in gone]
        if len(customers) > MOST_ACCOUNTS:  # the till stays one
            self.rows += [self._row(user=f"gone-{k}", device="6", type="login", line=None) for k in range(5)]
        return account


def frame_of(rows):
    frame = pd.DataFrame(rows)[COLUMNS]
    times = {name: (START + pd.to_timedelta(frame[name], "D")).astype(str) for name in ("time", "updated")}
    return frame.assign(**times, quantity=frame["quantity"].astype("Int64"))


def exports(draw, happenings, in_any_order):
    """Happenings in a few exports, in which a line stands twice only if `updated` tells which is later."""
    found = [[]]
    for rows in happenings:
        repeats = {row["line"] for row in rows} & {row["line"] for row in found[-1]}
        if found[-1] and (draw.random() < 0.3 or (repeats and not in_any_order)):
            found.append([])
        found[-1] += rows
    if in_any_order:
        draw.shuffle(found)
    return [frame_of(rows) for rows in found if rows]


def check(model, story):
    expected = purchases(story.rows, by_updated=True)
    for row in story.rows:
        if row["type"] == "view":
            expected.setdefault(person_of(row, story.rows), {})[row["item"]] = row["time"]
    for user in map(str, range(1, 8)):
        own, anonymous = expected.get(user, {}), expected.get(("visitor", user))
        if own or (anonymous is None and not any(row["device"] == user for row in story.rows)):
            assert days(model, user) == own, user
            assert bought(model, user) == sorted(set(own).intersection(ITEMS)), user
        elif user in {
            row["user"] for row in story.rows if row["type"] != "purchase" or row["status"] == "paid"
        }:
            assert days(model, user) == {}, user
        if anonymous is not None:
            assert days(model, visitor=user) == anonymous, f"visitor {user}"


def tell(tmp_path, seed, way, client=None):
    draw, story = random.Random(seed), Story(seed)
    events = ORDERS | TYPES | {"visitor": "device"}
    if way == "database" or draw.random() < 0.3:
        events["id"] = "id"
    if in_any_order := way != "database" and draw.random() < 0.5:
        events["updated"] = "updated"
    shop = Shop(tmp_path, way, **events)
    first = story._row(user="8", order="o0", item="tea", type="purchase", quantity=1, updated=0)
    shop.send(frame_of([first]))
    for chapter in range(2):
        waiting = exports(draw, story.happenings(35), in_any_order)
        while waiting:
            count = draw.randint(2, 8)
            shop.send(*waiting[:count])
            waiting = waiting[count:]
        check(shop.model, story)
        if way != "learn" and not chapter and (account := story.forget()):
            shop.forget(account)
            check(shop.model, story)
    if way != "learn":
        check(shop.exported().model, story)
        if client:
            shop.values["ranker"]["lanes"] = "always"
        check(shop.fit(rebuild=True, client=client), story)


@pytest.mark.parametrize("way", ["files", "posts", "database", "learn"])
@pytest.mark.parametrize("seed", range(2))
def test_each_users_purchases_are_the_oracles(tmp_path, seed, way):
    tell(tmp_path, seed, way)


def test_they_are_also_the_oracles_in_small_tasks_and_in_lanes(tmp_path, client, monkeypatch):
    monkeypatch.setattr(run, "ingest", partial(run.ingest, sizes=Sizes(task_rows=9, block_rows=5)))
    tell(tmp_path, 2, "files", client)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 34))
def test_they_are_the_oracles_in_many_stories(tmp_path, seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(run, "ingest", partial(run.ingest, sizes=Sizes(task_rows=9, block_rows=5)))
    tell(tmp_path, seed, ["files", "posts", "database", "learn"][seed % 4])
