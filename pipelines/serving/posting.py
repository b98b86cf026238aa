"""`POST /v1/events`, `/v1/items` and `/v1/users`, which answer once the rows are durable in the inbox."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Counter
from pydantic import BaseModel, Field, create_model

from streamrec.pipelines.ingestion.feeds.inbox import SUBJECTS
from streamrec.pipelines.ingestion.feeds.reception import Reception
from streamrec.pipelines.serving.bodies import Body
from streamrec.pipelines.serving.guard import json_response
from streamrec.pipelines.serving.health import PostedRows
from streamrec.rows.columns import Subject
from streamrec.settings import Settings
from streamrec.storage import Store

MAX_ROWS = 100_000

Rows = Annotated[list[Any], Field(max_length=MAX_ROWS)]


_SUMMARIES = {
    "events": "Add events, whose keys are the log's columns. A request that is sent again adds nothing.",
    "items": 'Add or change items, by the catalogue\'s columns. `"available": false` hides one.',
    "users": "Add or change users, by the user table's columns.",
}


class UnacceptedRow(BaseModel):
    """A row that will not be learned, by its place in the request."""

    index: int
    reason: str


class Receipt(BaseModel):
    """The accepted rows are durable. The next `watch` or `fit` learns them.

    A rejected row has a fault. A skipped row is one that the settings leave out.
    """

    accepted: int
    rejected: list[UnacceptedRow]
    skipped: list[UnacceptedRow]


def router(settings: Settings, registry: CollectorRegistry, recent: PostedRows) -> APIRouter:
    """An endpoint for each kind of row. They need no commit in the store."""
    routes, store = APIRouter(prefix="/v1"), Store(settings.store)
    posted = Counter(
        "streamrec_inbox_rows", "Rows posted, by their fate.", ["kind", "fate"], registry=registry
    )

    def add(subject: Subject) -> None:
        fields: dict[str, Any] = {subject: (Rows, ...)}
        given: Any = create_model(f"{subject.title()}Body", __base__=Body, **fields)
        reception = Reception(store, settings, subject)

        async def receive(body: given) -> Response:
            rows = getattr(body, subject)
            rejected, skipped = await asyncio.wrap_future(reception.receive(rows))
            accepted = len(rows) - len(rejected) - len(skipped)
            posted.labels(subject, "accepted").inc(accepted)
            posted.labels(subject, "rejected").inc(len(rejected))
            posted.labels(subject, "skipped").inc(len(skipped))
            recent.count(len(rows), rejected)
            return json_response({"accepted": accepted, "rejected": rejected, "skipped": skipped})

        routes.post(f"/{subject}", name=subject, response_model=Receipt, description=_SUMMARIES[subject])(
            receive
        )

    for subject in SUBJECTS:
        add(subject)
    return routes
