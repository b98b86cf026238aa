"""The page at `/`, and the endpoints behind it. They only read, and are no part of the public API."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow.compute as pc
from fastapi import APIRouter, Response

from streamrec.pipelines.serving.bodies import Body, RecommendBody, Text
from streamrec.pipelines.serving.guard import json_response
from streamrec.pipelines.serving.questions import Question
from streamrec.recommender import Recommender

Ask = Callable[[Question], Awaitable[Any]]

_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_SHOWN = 12
_HISTORY = 30
_SAMPLE_USERS = 200
_FOUND = 8


class FindBody(Body):
    """Look for items by id or name."""

    text: Text


def router(ask: Ask, locked: bool) -> APIRouter:
    """`locked` makes the page ask for the key before it sends a request that needs one."""
    routes = APIRouter()

    def add_asset(path: str, name: str, media_type: str) -> None:
        text = (files(__package__) / "assets" / name).read_text(encoding="utf-8")
        text = text.replace("{locked}", str(locked).lower())
        routes.add_api_route(path, lambda: Response(text, headers=_POLICY, media_type=media_type))

    add_asset("/", "page.html", "text/html")
    add_asset("/page.css", "page.css", "text/css")
    add_asset("/page.js", "page.js", "text/javascript")

    @routes.post("/page/view")
    async def view(body: RecommendBody) -> Response:
        return json_response(await ask(partial(_view, user=body.user, options=body.arguments())))

    @routes.post("/page/start")
    async def start() -> Response:
        return json_response(await ask(_choices))

    @routes.post("/page/find")
    async def find(body: FindBody) -> Response:
        return json_response(await ask(partial(_find, text=body.text)))

    return routes


def _view(model: Recommender, user: Any, options: dict[str, Any]) -> dict[str, Any]:
    options = options | {"n": _SHOWN}
    top = model.recommend(**options)
    listed = _described(model, top.items)
    for item, score in zip(listed, top.scores):
        parts = model.explain(user, item["id"], context=options.get("context", ())).parts
        item.update(score=score, reasons=[part for part in parts.items() if part[0] != "baseline"])
    past = model.history(user, _HISTORY)
    history = _described(model, [entry[0] for entry in past])
    for item, (_, time, *_) in zip(history, past):
        item["day"] = str(np.datetime64(time, "us").astype("datetime64[D]"))
    counts = {"users": model.ranker.user_count, "items": model.ranker.item_count}
    return {"list": listed, "history": history, "guest": top.guest, "version": top.version, **counts}


def _choices(model: Recommender) -> dict[str, Any]:
    shards, sample = model.ranker.histories.shards, []
    for shard in shards:
        sample += shard.registry.texts(shard.active()[: _SAMPLE_USERS // len(shards) + 1])
    return {"users": sample, "attributes": model.settings.items.attributes}


def _find(model: Recommender, text: str) -> list[dict[str, Any]]:
    catalogue = model.ranker.catalogue
    matches = pc.indices_nonzero(pc.match_substring(catalogue.name_array(), text, ignore_case=True))
    ids = catalogue.ids(matches[:_FOUND].to_numpy())
    if catalogue.registry.find_texts([text])[0] >= 0:
        ids = list(dict.fromkeys([text, *ids]))
    return _described(model, ids)


def _described(model: Recommender, ids: list[str]) -> list[dict[str, Any]]:
    catalogue = model.ranker.catalogue
    numbers = catalogue.registry.find_texts(ids)
    return [
        {"id": item, "name": name or item, "attributes": list(catalogue.attributes(number).items())}
        for item, name, number in zip(ids, catalogue.names(numbers), numbers)
    ]
