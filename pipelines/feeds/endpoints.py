"""`POST /v1/events` and `/v1/items`, which answer once the rows are durable in the inbox."""

from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Counter
from pydantic import BaseModel, Field

from streamrec.pipelines.feeds.inbox import Inbox, Subject
from streamrec.pipelines.ingestion import sources
from streamrec.pipelines.serving.bodies import Body
from streamrec.pipelines.serving.guard import json_response
from streamrec.rows import check_events, check_profiles, table_of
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
    posted = Counter(
        "streamrec_inbox_rows", "Rows posted, by their fate.", ["kind", "fate"], registry=registry
    )

    def receive(subject: Subject, rows: list[Any]) -> Response:
        rejected = _rejected(store, settings, subject, rows).select(["index", "reason"]).to_pylist()
        refused = {row["index"] for row in rejected}
        if accepted := [row for index, row in enumerate(rows) if index not in refused]:
            Inbox(store).put(subject, accepted)
        posted.labels(subject, "accepted").inc(len(accepted))
        posted.labels(subject, "rejected").inc(len(rejected))
        return json_response({"accepted": len(accepted), "rejected": rejected})

    @routes.post("/events", response_model=Receipt)
    def events(body: EventsBody) -> Response:
        """Add events. One whose `events.id` is known adds nothing, so a request can be repeated."""
        return receive("events", body.events)

    @routes.post("/items", response_model=Receipt)
    def items(body: ItemsBody) -> Response:
        """Add or change items."""
        return receive("items", body.items)

    return routes


def _rejected(store: Store, settings: Settings, subject: Subject, rows: list[Any]) -> pa.Table:
    table = table_of(rows, settings, subject)
    if subject == "items":
        return check_profiles(table, settings, subject).rejected
    checked = check_events(table, settings)
    if checked.evidence["ambiguous"]:  # the log's files may have settled how such dates are read
        checked = check_events(
            table, settings, day_first=sources.day_first(store, store.head(missing_ok=True))
        )
    return checked.rejected
