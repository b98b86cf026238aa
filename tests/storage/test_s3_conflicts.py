"""S3 answers 409 to a conditional write that met another request, and then has written nothing."""

import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Store, Unavailable
from streamrec.storage.backends import s3
from tests.s3 import Server, s3_variables


class Conflicting(BaseHTTPRequestHandler):
    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.conflicts -= 1
        if self.server.conflicts >= 0:
            return self.answer(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
        self.server.files[self.path] = content
        self.answer(200, b"")

    def do_GET(self):
        self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def server(tmp_path, monkeypatch):
    place = Server(tmp_path)
    s3_variables(place, monkeypatch)
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=2))
    with ThreadingHTTPServer(("127.0.0.1", place.port), Conflicting) as server:
        server.files, server.store = {}, Store(place.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_write_that_met_a_conflict_is_made_again(server):
    server.conflicts = 4
    assert server.store.files.create("commit", b"mine")
    assert list(server.files.values()) == [b"mine"]


def test_posted_rows_are_not_acknowledged_while_conflicts_last(server):
    server.conflicts = 10**6
    with pytest.raises(Unavailable, match="keeps reporting a conflict"):
        Inbox(server.store).put("events", [{"user": "u"}])
