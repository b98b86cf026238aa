"""A shop whose rows the tests write as short lines of text, and give to the product in several ways."""

import io
import sqlite3
from contextlib import closing

import pandas as pd

import streamrec
from streamrec.pipelines.exporting import export_events
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.settings import read_settings
from streamrec.storage import Store

START = pd.Timestamp("2024-01-01")
ORDERS = {"basket": "order", "quantity": "quantity", "keep": {"status": "paid"}}
TYPES = {"type": "type", "weights": {"view": 1, "purchase": 5}, "undo": ["refund"]}


def table(header, *rows):
    """Rows of cells with spaces between them, where `-` is an empty cell and `day` counts from 1 January."""
    text = "\n".join([header, *rows])
    frame = pd.read_csv(io.StringIO(text), sep=" ", dtype=str, na_values="-", keep_default_na=False)
    for days, name in (("day", "time"), ("updated", "updated")):
        if days in frame:
            frame[name] = (START + pd.to_timedelta(frame.pop(days).astype(float), "D")).astype(str)
    return frame


def orders(*rows):
    return table("user order item day quantity status", *rows)


def days(model, user=None, **asked):
    """The day of each item in a history."""
    return {
        item: (time - START.value // 1000) / 86_400e6 for item, time in model.history(user, 1000, **asked)
    }


def bought(model, user=None, **asked):
    return sorted(model.recommend(user, n=1000, only_bought=True, **asked).items)


class Shop:
    """`way` is how rows arrive: as files, as posts, in a database, or through `learn` after a first fit."""

    def __init__(self, folder, way="files", items=None, **events):
        self.folder, self.way, self.model, self._count = folder, way, None, 0
        self.store = Store(folder / "store")
        (folder / "logs").mkdir(parents=True)
        events = {"user": "user", "item": "item", "time": "time", **events}
        if way == "files":
            events["path"] = str(folder / "logs")
        if way == "database":
            query = {"path": str(folder / "shop.db"), "query": "select * from lines", "cursor": "written"}
            events |= query
        self.values = {"store": self.store.location, "events": events, "items": items or {}}
        self.values |= {"ranker": {"bits": 8}, "forest": {"enabled": False}}

    def send(self, *frames, **options):
        """One run over some exports or requests."""
        if self.way == "learn" and self.model:
            for frame in frames:
                self.counts = self.model.learn(frame)
            return self.model
        for frame in frames:
            self._count += 1
            if self.way == "files":
                frame.to_csv(self.folder / "logs" / f"{self._count}.csv", index=False)
            elif self.way == "database":
                self._upsert(frame)
            elif self.way == "posts" or len(frames) > 1:
                Inbox(self.store).put(
                    "events", frame.astype(object).where(frame.notna(), None).to_dict("records")
                )
            else:
                options["events"] = frame
        return self.fit(**options)

    def _upsert(self, frame):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database, database:
            columns = ", ".join(f'"{name}" text' for name in frame if name != "id")
            database.execute(
                f"create table if not exists lines (id text primary key, {columns}, written integer)"
            )
            frame = frame[["id", *(name for name in frame if name != "id")]].assign(written=self._count)
            rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
            database.executemany(
                f"insert or replace into lines values ({', '.join('?' * frame.shape[1])})", rows
            )

    def fit(self, **options):
        self.model = streamrec.fit(read_settings(self.values), quiet=True, **options)
        return self.model

    def forget(self, *users, visitors=()):
        done = forget_users(self.store, users, visitors)
        self.model = streamrec.load(self.store.location)
        return done

    @property
    def events(self):
        return self.store.head().totals.events

    def exported(self, **options):
        """A new shop that is fitted from this one's `export --events`."""
        events = {
            key: value
            for key, value in self.values["events"].items()
            if key not in ("path", "query", "cursor")
        }
        new = Shop(self.folder / "exported", "files", self.values["items"], **events)
        export_events(self.store.location, new.folder / "logs" / "0.parquet")
        new.fit(**options)
        return new
