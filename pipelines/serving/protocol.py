"""HTTP through httptools, which takes half the time of h11, with the two things that only h11 has."""

from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADERS = 2**16


class Protocol(HttpToolsProtocol):
    """Limits the size of headers, and leaves to h11 a connection whose client offers an upgrade.

    Java's client and `curl --http2` offer HTTP/2 in an ordinary request, whose body httptools would drop.
    """

    _headers = b""  # what has come since the last whole part of a request
    _offered = False

    def data_received(self, data: Any) -> None:
        self._headers += data
        super().data_received(data)
        if self._offered:
            self.connections.discard(self)
            other = H11Protocol(self.config, self.server_state, self.app_state, self.loop)
            self.transport.set_protocol(other)
            other.connection_made(self.transport)
            other.data_received(self._headers)
        elif len(self._headers) > MAX_HEADERS:
            self.send_400_response(f"The headers are larger than {MAX_HEADERS // 2**10} KiB.")

    def on_headers_complete(self) -> None:
        self._offered = self.parser.should_upgrade()
        if not self._offered:
            self._headers = b""
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self._offered:
            self._headers = b""
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._offered:
            self._headers = b""
            super().on_message_complete()
