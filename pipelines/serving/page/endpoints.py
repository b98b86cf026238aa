"""The page's files, and the endpoints behind it. They only read, and are no part of the public API."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field

from streamrec.arguments import one_of
from streamrec.pipelines.serving.bodies import Body, ReportBody, Text
from streamrec.pipelines.serving.guard import json_response
from streamrec.pipelines.serving.health import HealthMonitor
from streamrec.pipelines.serving.measuring import Measurements
from streamrec.pipelines.serving.page import lookups
from streamrec.pipelines.serving.page.preview import View, preview
from streamrec.pipelines.serving.page.standing import standing
from streamrec.pipelines.serving.questions import Question
from streamrec.pipelines.serving.replicas import Replicas
from streamrec.recommender import Recommender
from streamrec.settings.experiments import Experiment

Ask = Callable[[Question], Awaitable[Any]]

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # or an upgrade would mix old scripts with new ones
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class SearchText(Body):
    """What to look for among the items, or among the values of a column."""

    text: Annotated[str, Field(max_length=200)]
    column: Text = ""


class Named(Body):
    """An experiment."""

    name: Text


def assets(locked: bool) -> APIRouter:
    """`locked` makes the page ask for the key before it sends a request that needs one."""
    routes = APIRouter()

    def add(name: str, text: str) -> None:
        path, media_type = (
            "/" if name == "page.html" else f"/assets/{name}",
            _MEDIA_TYPES[PurePath(name).suffix],
        )
        routes.add_api_route(path, lambda: Response(text, headers=_HEADERS, media_type=media_type))

    for file in (files(__package__) / "assets").iterdir():
        if PurePath(file.name).suffix in _MEDIA_TYPES:
            add(file.name, file.read_text(encoding="utf-8").replace("{locked}", str(locked).lower()))
    return routes


def router(ask: Ask, replicas: Replicas, monitor: HealthMonitor, measurements: Measurements) -> APIRouter:
    routes = APIRouter(prefix="/page")

    @routes.post("/served")
    async def served() -> Response:
        """The service's health, and a value that changes whenever a view may. It asks no replica."""
        health = (await monitor.verdict()).model_dump(mode="json")
        versions = [(each.status.version, hash(each.status.shelves)) for each in replicas.ready]
        return json_response({"health": health, "served": [versions, monitor.posted.last_day()[1]]})

    @routes.post("/start")
    async def start() -> Response:
        return json_response(await ask(lookups.choices))

    @routes.post("/view")
    async def view(body: View) -> Response:
        return json_response(await ask(partial(preview, view=body)))

    @routes.post("/find")
    async def find(body: SearchText) -> Response:
        return json_response(await ask(partial(lookups.find_items, text=body.text)))

    @routes.post("/values")
    async def values(body: SearchText) -> Response:
        return json_response(await ask(partial(lookups.find_values, column=body.column, text=body.text)))

    @routes.post("/results")
    async def results() -> Response:
        return json_response(await ask(standing) | {"posted_rejected": monitor.posted.last_day()[1]})

    @routes.post("/stamp")
    async def stamp() -> Response:
        """A count is out of date once this differs from its own stamp."""
        return json_response(await measurements.stamp())

    @routes.post("/report")
    async def report(body: ReportBody) -> Response:
        return json_response(await measurements.report(**body.arguments()))

    @routes.post("/experiment")
    async def experiment(body: Named) -> Response:
        designs = await ask(_experiments)
        return json_response(await measurements.experiment(designs[one_of("name", body.name, list(designs))]))

    return routes


def _experiments(model: Recommender) -> dict[str, Experiment]:
    return {each.name: each for each in model.experiments.values()}
