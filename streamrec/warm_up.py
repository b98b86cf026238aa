"""Runs every kernel once on a toy log, so that no request waits for one to compile or load."""

import pyarrow as pa

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.records import PROFILES, token
from streamrec.settings import Settings


def warm_up(model: Recommender) -> None:
    """`model` itself only answers requests, so it does not change."""
    events = {"user": "user", "item": "item", "time": "time"}
    small = model.settings.ranker.model_dump() | {"bits": 4}
    sections = {"items": {"attributes": "kind"}, "ranker": small, "search": model.settings.search}
    settings = Settings.model_validate({"store": "-", "events": events, **sections})
    toy = Recommender(settings, Ranker(settings))
    toy.ranker.learn_items(pa.Table.from_pylist([{"id": "a", "attributes": [token("kind", "x")]}], PROFILES))
    toy.recommend(search="mcts")
    days = ["2020-01-01", "2020-01-02", "2020-01-03"]
    toy.learn(pa.table({"user": ["u"] * 3, "item": ["a", "b", "c"], "time": days}))
    toy.recommend("u", 1, context="a", at="2020-01-04", budget=2, explore=True)
    toy.similar("a")
    toy.explain("u", "a")
    model.recommend(budget=100)  # which also builds its tree
