"""`POST /v1/events` and `/v1/items`, which answer once the rows are durable in the inbox."""

import asyncio
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Counter
from pydantic import BaseModel, Field

from streamrec.pipelines.ingestion.feeds.inbox import Subject
from streamrec.pipelines.ingestion.feeds.reception import Reception
from streamrec.pipelines.serving.bodies import Body
from streamrec.pipelines.serving.guard import json_response
from streamrec.settings import Settings
from streamrec.storage import Store

MAX_ROWS = 100_000

Rows = Annotated[list[Any], Field(max_length=MAX_ROWS)]


class EventsBody(Body):
    """Objects whose keys are the log's own columns."""

    events: Rows


class ItemsBody(Body):
    """Objects whose keys are the catalogue's columns. `"available": false` hides an item."""

    items: Rows


class Rejection(BaseModel):
    """A row that was not stored, by its place in the request."""

    index: int
    reason: str


class Receipt(BaseModel):
    """The accepted rows are durable. The next `watch` or `fit` learns them."""

    accepted: int
    rejected: list[Rejection]


def router(settings: Settings, registry: CollectorRegistry) -> APIRouter:
    """The two endpoints. They need no commit in the store."""
    routes, store = APIRouter(prefix="/v1"), Store(settings.store)
    receptions = {subject: Reception(store, settings, subject) for subject in get_args(Subject)}
    posted = Counter(
        "streamrec_inbox_rows", "Rows posted, by their fate.", ["kind", "fate"], registry=registry
    )

    async def receive(subject: Subject, rows: list[Any]) -> Response:
        rejected = await asyncio.wrap_future(receptions[subject].receive(rows))
        accepted = len(rows) - len(rejected)
        posted.labels(subject, "accepted").inc(accepted)
        posted.labels(subject, "rejected").inc(len(rejected))
        return json_response({"accepted": accepted, "rejected": rejected})

    @routes.post("/events", response_model=Receipt)
    async def events(body: EventsBody) -> Response:
        """Add events. Known ones add nothing, so a request can be repeated."""
        return await receive("events", body.events)

    @routes.post("/items", response_model=Receipt)
    async def items(body: ItemsBody) -> Response:
        """Add or change items."""
        return await receive("items", body.items)

    return routes
