"""`POST /v1/NAME` for each request in `streamrec.requests`, or `GET` for one without arguments."""

from collections.abc import Awaitable, Callable
from dataclasses import is_dataclass
from typing import Any, get_origin

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError, create_model
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamrec import requests
from streamrec.errors import StreamrecError
from streamrec.pipelines.serving.bodies import body_of
from streamrec.pipelines.serving.questions import Question

Ask = Callable[[Question, Request], Awaitable[Any]]


class Direct:
    """ASGI middleware that hands a good body straight to its route. That spares it FastAPI's layers.

    A wrong body goes on to FastAPI, which says what is wrong. `refuse` words any other error.
    """

    def __init__(self, app: ASGIApp, routes: APIRouter, refuse: Callable[..., Awaitable[Response]]) -> None:
        self._app, self._refuse = app, refuse
        self._routes = {
            route.path: (route.endpoint.__annotations__["body"], route.endpoint)
            for route in routes.routes
            if isinstance(route, APIRoute) and route.methods == {"POST"}
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or scope["path"] not in self._routes:
            return await self._app(scope, receive, send)
        (given, endpoint), caller = self._routes[scope["path"]], Request(scope, receive)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            try:
                body = given.model_validate_json(await caller.body())
            except ValidationError:
                unread = [{"type": "http.request", "body": await caller.body()}]
                return await self._app(scope, receive_again, send)
            response = await endpoint(body, caller)
        except ClientDisconnect:
            response = Response(status_code=499)
        except (StreamrecError, HTTPException) as error:
            response = await self._refuse(caller, error)
        await response(scope, receive, send)


def router(ask: Ask) -> APIRouter:
    """The routes, each with its entry in OpenAPI."""
    routes = APIRouter(prefix="/v1")

    def add(request: requests.RequestSpec) -> None:
        schema, as_object = _form(request)
        given: Any = body_of(request)

        async def answer(body: given, caller: Request) -> Response:
            result = await ask(request.call(body.arguments()), caller)
            return Response(to_json(as_object(result)), media_type="application/json")

        async def answer_bare(caller: Request) -> Response:
            return await answer(given(), caller)

        route, endpoint = (routes.post, answer) if request.parameters else (routes.get, answer_bare)
        route(f"/{request.name}", name=request.name, response_model=schema, description=request.summary)(
            endpoint
        )

    for request in requests.REQUESTS.values():
        add(request)
    return routes


def _form(request: requests.RequestSpec) -> tuple[Any, Callable[[Any], Any]]:
    """The type of a request's answer as a JSON object, and the function that makes one."""
    gives: Any = request.gives
    if is_dataclass(gives):
        return gives, _plain
    if get_origin(gives) not in (list, dict):  # a dataframe
        return dict[str, list[Any]], lambda frame: frame.to_dict("list")
    # Lists by name are shelves; a plain list goes under the name of its request.
    key = "shelves" if get_origin(gives) is dict else request.name
    fields: dict[str, Any] = {key: (gives, ...)}
    return create_model(request.name.title(), **fields), lambda answer: {key: _plain(answer)}


def _plain(answer: Any) -> Any:
    if isinstance(answer, dict):
        return {name: _plain(each) for name, each in answer.items()}
    if isinstance(answer, list):
        return list(map(_plain, answer))
    return answer.to_json() if is_dataclass(answer) else answer  # type: ignore[union-attr]
