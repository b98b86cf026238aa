"""A real `serve --watch` learns from its own pages."""

import signal

import httpx
import pytest

from streamrec.storage import Store
from tests.processes import until
from tests.serving.shop import url_of

pytestmark = pytest.mark.slow


def test_an_ignored_page_changes_the_next_one_also_after_a_restart(programs, shop):
    def home(url, user="u1", **more):
        body = {"user": user, "shelves": ["home"], **more}
        answer = httpx.post(f"{url}/v1/page", json=body, trust_env=False, timeout=60)
        return answer.json()["shelves"]["home"]

    def start():
        server = programs("streamrec", "serve", config, "--watch", "--port", 0)
        return server, url_of(server)

    config, store = shop / "streamrec.toml", Store(shop / "shop.store")
    config.write_text(config.read_text() + "\n[shelves.home]\nn = 10\n")
    server, url = start()
    first = home(url)["items"]
    until(lambda: store.head().shown_lists)
    until(lambda: home(url, record=False)["version"] == store.head().version)
    second = home(url, record=False)["items"]
    assert second != first

    home(url, "u2")  # which still waits in memory when the service is stopped
    server.send_signal(signal.SIGTERM)
    server.succeeds()
    _, url = start()
    assert home(url, record=False)["items"] != first
    until(lambda: store.head().shown_lists >= 2)
    assert store.head().shown_lists == 2
