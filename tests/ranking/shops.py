"""Small logs for the ranker's tests. A basket is (user, items, day)."""

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.records import BLOCK, DISMISSED, MICROSECONDS_A_DAY, OUTCOMES, SHOWN
from streamrec.rows import check_profiles, records_of
from streamrec.rows.lines import with_outcomes
from streamrec.settings import read_settings

START = pd.Timestamp("2024-01-01")

FUNNEL = {"type": "type", "weights": {"view": 1, "cart": 3, "purchase": 5}}


def typed(events):
    """A row for each (user, type, item, day)."""
    return frame([(user, [item], day) for user, _, item, day in events], type=[event[1] for event in events])


def frame(log, **columns):
    """A row an event. Baskets are numbered, so that two at one time stay apart."""
    rows = [(user, item, f"b{at}", day) for at, (user, items, day) in enumerate(log) for item in items]
    events = pd.DataFrame(rows, columns=["user", "item", "basket", "time"])
    return events.assign(time=START + pd.to_timedelta(events["time"], "D").dt.round("s"), **columns)


def settings_for(store="unused", attributes=(), events=None, **ranker):
    columns = {name: name for name in ("user", "item", "basket", "time")} | (events or {})
    items = {"id": "item", "attributes": list(attributes)}
    return {"store": store, "events": columns, "items": items, "ranker": {"bits": 16} | ranker}


def add_items(model, items):
    model.ranker.learn_items(check_profiles(items, model.settings, "items").profiles)


def blank(kinds=None, events=None, **ranker):
    """A model in memory. `kinds` maps each item of the catalogue to its one attribute."""
    settings = read_settings(settings_for(attributes=["kind"] if kinds else [], events=events, **ranker))
    model = Recommender(settings, Ranker(settings))
    if kinds:
        add_items(model, pd.DataFrame({"item": list(kinds), "kind": list(kinds.values())}))
    return model


def learned(log, kinds=None, **ranker):
    model = blank(kinds, **ranker)
    model.learn(frame(log))
    return model


def catalogue(items, kinds):
    return {f"i{number}": f"k{number % kinds}" for number in range(items)}


def random_log(seed, baskets=300, users=12, items=40, days=60, largest=4):
    random = np.random.default_rng(seed)
    times = np.sort(random.choice(days * 24, baskets, replace=False)) / 24
    sizes = random.integers(1, largest + 1, baskets)
    return [
        (f"u{random.integers(users)}", [f"i{one}" for one in random.choice(items, size, replace=False)], day)
        for size, day in zip(sizes, times.tolist())
    ]


def query_of(model, user, day, cart=()):
    ranker, time = model.ranker, START.value // 1000 + round(day * MICROSECONDS_A_DAY)
    return ranker.query(ranker.histories.find(user), time, ranker.catalogue.registry.find_texts(cart))


def inputs_of(query, items):
    """The items' scores, and a copy of their dense inputs."""
    scores = query.score(np.array(items, np.int32))
    return scores, query.workspace.batch.inputs[: len(items)].astype(float)


def titled(titles, events=None, **sections):
    """A model in memory whose items have a name and nothing else."""
    settings = read_settings(
        settings_for(events=events) | {"items": {"id": "item", "name": "title"}} | sections
    )
    model = Recommender(settings, Ranker(settings))
    add_items(model, pd.DataFrame({"item": list(titles), "title": list(titles.values())}))
    return model


def scores(model, user, **options):
    top = model.recommend(user, model.ranker.item_count, rerank=False, search="exact", **options)
    return dict(zip(top.items, top.scores))


def _outcomes(rows):
    for row in rows:
        row["time"] = START.value // 1000 + round(row["time"] * 86_400) * 10**6
    return pa.Table.from_pylist(sorted(rows, key=lambda row: row["time"]), OUTCOMES)


def live_block(model, events=None, shown=(), dismissed=()):
    """A block of a frame's events, shown lists as (user, items, day), and dismissals as (user, item, day)."""
    rows = [
        {"user": user, "item": "", "time": day, "kind": SHOWN, "passed_over": list(items)}
        for user, items, day in shown
    ]
    rows += [{"user": user, "item": item, "time": day, "kind": DISMISSED} for user, item, day in dismissed]
    block = BLOCK.empty_table()
    if events is not None:
        block = records_of(events, model.settings, model.ranker.next_sequence).block
    return with_outcomes(block, _outcomes(rows))


def learn_live(model, events=None, shown=(), dismissed=()):
    model.ranker.learn(live_block(model, events, shown, dismissed))
