"""The backend that docs/going-live.md shows keeps its promises against a real service."""

import signal
from contextlib import chdir

import httpx
import pytest

import streamrec
from tests.processes import free_port, programs, until  # noqa: F401
from tests.serving.shop import url_of
from tests.test_docs import EVERYTHING, ROOT, TUTORIAL, blocks, run

PAGE = ROOT / "docs/going-live.md"
ORDER = [{"customer": "c7", "product": "p4", "order": "2000", "time": "2024-03-25T10:00:00Z", "amount": 2.5}]


@pytest.mark.slow
def test_the_backend_outlasts_a_frozen_and_a_dead_service_and_loses_no_order(tmp_path, programs):  # noqa: F811
    with chdir(tmp_path):
        run(TUTORIAL, EVERYTHING)
        backend = run(PAGE, ["python"])
    with (tmp_path / "streamrec.toml").open("a") as settings:
        settings.writelines(code for language, code in blocks(PAGE) if language == "toml")
    command = "streamrec", "serve", "streamrec.toml", "--watch", "--port", free_port()
    server = programs(*command)
    shelves = backend["Shelves"](url_of(server), timeout=5)
    until(lambda: shelves.refresh_fallback() or shelves.fallback)
    own = until(lambda: (page := shelves.for_page("c7", ["again", "popular"]))["popular"] and page)
    assert len(own["again"]) == 4 and own["again"] != shelves.fallback
    fallback = {"again": shelves.fallback, "discover": []}

    server.send_signal(signal.SIGSTOP)
    assert shelves.for_page("c7", ["again", "discover"]) == fallback
    server.kill_family()
    shelves.paused_until = 0
    assert shelves.for_page("c7", ["again", "discover"]) == fallback
    waiting = [ORDER]
    backend["deliver"](shelves.http, waiting)
    assert waiting == [ORDER]

    with httpx.Client(base_url=url_of(programs(*command))) as http:
        waiting.append(ORDER)  # as after an answer that never came
        until(lambda: backend["deliver"](http, waiting) or not waiting)
    until(lambda: shelves.for_page("c7", ["again", "popular"])["popular"])
    store = tmp_path / "shop.store"
    until(lambda: streamrec.load(store).history("c7")[0].item == "p4")
    assert len(streamrec.events(store)) == 6001
