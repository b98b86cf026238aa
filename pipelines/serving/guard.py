"""What every request passes before it is parsed: the key, the host, the limits on size and load."""

import asyncio
import hmac
import json
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 2**20
MAX_WRITE_BODY = 8 * 2**20
MAX_IN_FLIGHT = 256
MAX_SILENCE_SECONDS = 30.0

_WRITES = ("/v1/events", "/v1/items", "/v1/users")
_KEYLESS = ("/", "/healthz", "/readyz", "/openapi.json")  # they hold no data
_ASSETS = "/assets/"  # nor do the page's files
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def json_response(content: Any, status: int = 200) -> Response:
    """JSON in ASCII, which can spell any text that a request held."""
    return Response(json.dumps(content), status, _ADVICE.get(status), "application/json")


def refusal(status: int, detail: str, field: str | None = None) -> Response:
    """The answer to a request that is not served."""
    return json_response({"detail": detail, "field": field}, status)


class Guard:
    """ASGI middleware. Without a key, the checks of host and content type keep other sites' pages out."""

    def __init__(self, app: ASGIApp, host: str, key: str | None) -> None:
        self._key, self._in_flight = key, 0
        hosts = ["*"] if key else ["localhost", "127.0.0.1", "[::1]", host]
        self._apps = {
            limit: TrustedHostMiddleware(RequestBodyLimitMiddleware(app, limit), hosts)
            for limit in (MAX_BODY, MAX_WRITE_BODY)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        posted, headers = scope["method"] == "POST", Headers(scope=scope)
        if refused := self._stranger(scope["path"], headers) or (posted and self._unfit(headers)):
            return await refused(scope, receive, send)
        limit = MAX_WRITE_BODY if scope["path"] in _WRITES else MAX_BODY
        self._in_flight += posted
        try:
            await self._apps[limit](scope, _unless_stalled(receive), _worded(scope, receive, send, limit))
        finally:
            self._in_flight -= posted

    def _stranger(self, path: str, headers: Headers) -> Response | None:
        if self._key is None or path in _KEYLESS or path.startswith(_ASSETS):
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._key.encode())
        if scheme.lower() == "bearer" and matches:
            return None
        return refusal(401, "Authorization: send the service's key as `Bearer KEY`.", "Authorization")

    def _unfit(self, headers: Headers) -> Response | None:
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return refusal(415, "Content-Type: send the body as application/json.", "Content-Type")
        if self._in_flight >= MAX_IN_FLIGHT:
            return refusal(503, f"{MAX_IN_FLIGHT} requests are in flight. Try again, or add replicas.")
        return None


def _worded(scope: Scope, receive: Receive, send: Send, limit: int) -> Send:
    """Sends Starlette's two refusals in the form of ours, with a remedy."""
    own: Response | None = None

    async def send_worded(message: Message) -> None:
        nonlocal own
        if message.get("status") == 413:
            own = refusal(413, f"body: larger than {limit // 2**20} MiB. Send less at a time.")
        elif (
            message.get("status") == 400 and (b"content-type", b"application/json") not in message["headers"]
        ):
            own = refusal(403, "Host: without STREAMREC_API_KEY, only a loopback host is served.", "Host")
        else:
            await (own(scope, receive, send) if own else send(message))

    return send_worded


def _unless_stalled(receive: Receive) -> Receive:
    """Stops a body that stalls, and so holds its place."""
    whole = False

    async def receive_in_time() -> Message:
        nonlocal whole
        try:
            async with asyncio.timeout(None if whole else MAX_SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"body: nothing came for {MAX_SILENCE_SECONDS:g} s.") from None
        whole = not message.get("more_body")
        return message

    return receive_in_time
