"""The HTTP endpoints, and how errors become statuses."""

from operator import methodcaller
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from streamrec import __version__
from streamrec.errors import ClusterError, StoreError, StreamrecError
from streamrec.pipelines.ingestion.feeds import endpoints
from streamrec.pipelines.serving import page
from streamrec.pipelines.serving.bodies import Health, ItemList, Problem, RankBody, RecommendBody, SimilarBody
from streamrec.pipelines.serving.guard import Guard, json_response, refusal
from streamrec.pipelines.serving.metrics import Meter, ReplicaCollector
from streamrec.pipelines.serving.questions import Question, Recommend
from streamrec.pipelines.serving.replicas import Replicas
from streamrec.settings import Settings

TIMEOUT_SECONDS = 10.0
# New requests are turned away once the queue is both this long and this old. A short one is only a pause.
LONG_QUEUE = 32
MAX_DELAY_SECONDS = 2.0

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is wrong; `field` names the part."},
    503: {"model": Problem, "description": "Not ready, or overloaded. Try again after `Retry-After`."},
}


def create_app(
    replicas: Replicas, settings: Settings, key: str | None, registry: CollectorRegistry
) -> FastAPI:
    """The application. It must run in the event loop of `replicas`."""

    async def ask(question: Question) -> Any:
        if not replicas.ready:
            raise ClusterError("No replica is ready yet. Try again.")
        if replicas.queue.delay() > MAX_DELAY_SECONDS and len(replicas.queue) >= LONG_QUEUE:
            raise ClusterError("The replicas are overloaded. Try again, or add replicas.")
        return await replicas.ask(question, TIMEOUT_SECONDS)

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="streamrec", version=__version__, docs_url=None, redoc_url=None)
    app.include_router(_lists(ask), responses=_REFUSALS)
    app.include_router(endpoints.router(settings, registry), responses=_REFUSALS)
    app.include_router(_probes(replicas, registry))
    app.include_router(page.router(ask, locked=key is not None), include_in_schema=False)
    app.exception_handler(StreamrecError)(_refuse_error)
    app.exception_handler(RequestValidationError)(_refuse_body)
    app.exception_handler(HTTPException)(_refuse_request)
    description = app.openapi()
    if key is not None:
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"key": []}]
    app.add_middleware(Guard, key=key)
    app.add_middleware(Meter, registry=registry, paths=set(description["paths"]))
    registry.register(ReplicaCollector(replicas))
    return app


def _lists(ask: page.Ask) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/recommend", response_model=ItemList)
    async def recommend(body: RecommendBody) -> Response:
        """The best items for a user or a guest."""
        return json_response((await ask(Recommend(body.arguments()))).to_json())

    @router.post("/rank", response_model=ItemList)
    async def rank(body: RankBody) -> Response:
        """The given items, best first."""
        return json_response((await ask(methodcaller("rank", **body.arguments()))).to_json())

    @router.post("/similar", response_model=ItemList)
    async def similar(body: SimilarBody) -> Response:
        """The items that go with one item."""
        return json_response((await ask(methodcaller("similar", **body.arguments()))).to_json())

    return router


def _probes(replicas: Replicas, registry: CollectorRegistry) -> APIRouter:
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

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


async def _refuse_error(_: Request, error: StreamrecError) -> Response:
    status = 503 if isinstance(error, ClusterError | StoreError) else 422
    return refusal(status, str(error), getattr(error, "field", None))


async def _refuse_body(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return refusal(400, f"body: not JSON. {first['ctx']['error']} at position {first['loc'][1]}.", "body")
    field = str(first["loc"][:2][-1])[:100]
    problem = "no such field; see /openapi.json" if first["type"] == "extra_forbidden" else first["msg"]
    return refusal(422, f"{field}: {problem}.", field)


async def _refuse_request(_: Request, error: HTTPException) -> Response:
    response = refusal(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response
