"""What every request passes before it is parsed: the key, the host, the limits on size and load."""

import asyncio
import hmac
import json
import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 2**20
MAX_WRITE_BODY = 8 * 2**20
MAX_IN_FLIGHT = 256
MAX_SILENCE_SECONDS = 30.0

_WRITES = ("/v1/events", "/v1/items")
_KEYLESS = ("/", "/page.css", "/page.js", "/healthz", "/readyz", "/openapi.json")  # they hold no data
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def json_response(content: Any, status: int = 200) -> Response:
    """JSON in ASCII, which can spell any text that a request held."""
    return Response(json.dumps(content), status, _ADVICE.get(status), "application/json")


def refusal(status: int, detail: str, field: str | None = None) -> Response:
    """The answer to a request that is not served."""
    return json_response({"detail": detail, "field": field}, status)


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False


class Guard:
    """ASGI middleware. Without a key, the checks of host and content type keep other sites' pages out."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refused := self._stranger(scope["path"], headers):
            return await refused(scope, receive, send)
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        limit = MAX_WRITE_BODY if scope["path"] in _WRITES else MAX_BODY
        if refused := self._unfit(headers, limit):
            return await refused(scope, receive, send)
        self._in_flight += 1
        try:
            await self._app(scope, _limited(receive, limit), send)
        finally:
            self._in_flight -= 1

    def _stranger(self, path: str, headers: Headers) -> Response | None:
        if self._key is None:
            if is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower()):
                return None
            return refusal(403, "Host: without STREAMREC_API_KEY, only a loopback host is served.", "Host")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._key.encode())
        if path in _KEYLESS or (scheme.lower() == "bearer" and matches):
            return None
        return refusal(401, "Authorization: send the service's key as `Bearer KEY`.", "Authorization")

    def _unfit(self, headers: Headers, limit: int) -> Response | None:
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return refusal(415, "Content-Type: send the body as application/json.", "Content-Type")
        if int(headers.get("content-length", 0)) > limit:
            return refusal(413, _too_large(limit))
        if self._in_flight >= MAX_IN_FLIGHT:
            return refusal(503, f"{MAX_IN_FLIGHT} requests are in flight. Try again, or add replicas.")
        return None


def _too_large(limit: int) -> str:
    return f"body: larger than {limit // 2**20} MiB. Send less at a time."


def _limited(receive: Receive, limit: int) -> Receive:
    """Stops a body that grows past the limit in chunks, and one that stalls and so holds its place."""
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout(MAX_SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"body: nothing came for {MAX_SILENCE_SECONDS:g} s.") from None
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return receive_within_limit
