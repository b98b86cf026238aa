"""The HTTP endpoints, and how errors become statuses."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from distributed import Client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from streamrec import __version__
from streamrec.errors import ClusterError, StoreError, StreamrecError
from streamrec.pipelines.serving import posting, routes
from streamrec.pipelines.serving.bodies import Health, Problem, ReportBody
from streamrec.pipelines.serving.guard import Guard, refusal
from streamrec.pipelines.serving.health import HealthMonitor, HealthVerdict
from streamrec.pipelines.serving.measuring import Measurements
from streamrec.pipelines.serving.metrics import Meter, ReplicaCollector
from streamrec.pipelines.serving.page import endpoints
from streamrec.pipelines.serving.questions import Question, is_light
from streamrec.pipelines.serving.replicas import Replicas
from streamrec.settings import Settings

TIMEOUT_SECONDS = 10.0
# New requests are turned away once their lane is both this long and this old. A short one is only a pause.
LONG_QUEUE = 32
MAX_DELAY_SECONDS = 2.0

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is wrong; `field` names the part."},
    503: {"model": Problem, "description": "Not ready, or overloaded. Try again after `Retry-After`."},
}


def create_app(
    replicas: Replicas,
    monitor: HealthMonitor,
    client: Client,
    settings: Settings,
    host: str,
    key: str | None,
    registry: CollectorRegistry,
) -> FastAPI:
    """The application. It must run in the event loop of `replicas`."""

    async def ask(question: Question, caller: Request | None = None) -> Any:
        if not replicas.ready:
            raise ClusterError("No replica is ready yet. Try again.")
        lane = replicas.queue.lane(light := is_light(question))
        if len(lane) >= LONG_QUEUE and time.monotonic() > lane[0].arrival + MAX_DELAY_SECONDS:
            raise ClusterError("The replicas are overloaded. Try again, or add replicas.")
        answering = replicas.ask(question, TIMEOUT_SECONDS)
        # To answer a light request costs hardly more than to watch its connection.
        return await (answering if light or caller is None else _while_wanted(answering, caller))

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="streamrec", version=__version__, docs_url=None, redoc_url=None)
    app.include_router(asking := routes.router(ask), responses=_REFUSALS)
    app.include_router(posting.router(settings, registry, monitor.posted), responses=_REFUSALS)
    app.include_router(_probes(replicas, monitor, registry))
    measurements = Measurements(settings.store, client)
    app.include_router(_reports(measurements), responses=_REFUSALS)
    page = endpoints.router(ask, replicas, monitor, measurements)
    for part in (endpoints.assets(locked=key is not None), page):
        app.include_router(part, include_in_schema=False)
    app.exception_handler(StreamrecError)(_refuse_error)
    app.exception_handler(RequestValidationError)(_refuse_body)
    app.exception_handler(HTTPException)(_refuse_error)
    description = app.openapi()
    if key is not None:
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"key": []}]
    app.add_middleware(routes.Direct, routes=asking, refuse=_refuse_error)
    app.add_middleware(Guard, host=host, key=key)
    app.add_middleware(Meter, registry=registry, paths=set(description["paths"]))
    registry.register(ReplicaCollector(replicas))
    return app


async def _while_wanted(answering: Coroutine[Any, Any, Any], caller: Request) -> Any:
    """The answer, unless the caller leaves first. Then the question is withdrawn."""
    await caller.body()  # after which the only news is that the caller has left
    answer, left = asyncio.create_task(answering), asyncio.ensure_future(caller.receive())
    try:
        await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise HTTPException(499, "The caller left.")
        return answer.result()
    finally:
        answer.cancel()
        left.cancel()


def _reports(measurements: Measurements) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/report")
    async def report(body: ReportBody) -> dict[str, Any]:
        """What each shelf showed and sold on each day, as `streamrec report --json` prints it."""
        return await measurements.report(**body.arguments())

    return router


def _probes(replicas: Replicas, monitor: HealthMonitor, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def health() -> Health:
        """Answers as long as the process works."""
        return Health(replicas=len(replicas.ready), version=replicas.version)

    @router.get("/readyz", responses={503: _REFUSALS[503]})
    async def readiness() -> Health:
        """Answers once a replica has loaded the store and compiled its kernels."""
        if not replicas.ready:
            raise ClusterError("No replica is ready yet.")
        return await health()

    @router.get("/v1/health", name="health verdict")
    async def verdict() -> HealthVerdict:
        """Whether the service is healthy and up to date, and what is wrong if not."""
        return await monitor.verdict()

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


async def _refuse_error(_: Request, error: StreamrecError | HTTPException) -> Response:
    if isinstance(error, HTTPException):
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    status = 503 if isinstance(error, ClusterError | StoreError) else 422
    return refusal(status, str(error), getattr(error, "field", None))


async def _refuse_body(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return refusal(400, f"body: not JSON. {first['ctx']['error']} at position {first['loc'][1]}.", "body")
    field = str(first["loc"][:2][-1])[:100]
    problem = "no such field; see /openapi.json" if first["type"] == "extra_forbidden" else first["msg"]
    return refusal(422, f"{field}: {problem}.", field)
