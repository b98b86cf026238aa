import os
import signal
import socket
from contextlib import suppress

import httpx
import psutil
import pytest

import streamrec
from tests.processes import until
from tests.serving.shop import get, metric, steady_load, url_of, wait_until_ready, write_orders, write_shop

pytestmark = pytest.mark.slow


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers(server):
    with suppress(psutil.NoSuchProcess):
        return [process for process in server.family() if "spawn_main" in " ".join(process.cmdline())]


def test_killed_worker_and_a_commit_fail_no_request(programs, shop, client):
    server = programs("streamrec", "serve", shop / "shop.store", "--port", 0, "--replicas", 2)
    wait_until_ready(url := url_of(server), replicas=2)
    http = httpx.Client(base_url=url, trust_env=False, timeout=60)
    with http, steady_load(lambda n: http.post("/v1/recommend", json={"user": f"u{n % 30}"})) as responses:
        workers(server)[0].kill()
        until(lambda: metric(http.get("/metrics").text, "streamrec_replica_failures_total"))
        wait_until_ready(url, replicas=2)
        write_orders(shop, day=1)
        version = streamrec.fit(shop / "streamrec.toml", client=client).version
        until(lambda: http.get("/readyz").json()["version"] == version)
    assert not [response.text for response in responses if response.status_code != 200]
    assert responses[-1].json()["version"] == version


@pytest.mark.parametrize(
    "interrupt", [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)], ids=["SIGTERM", "Ctrl-C"]
)
def test_signal_drains_and_leaves_no_process(programs, fitted, interrupt):
    server = programs("streamrec", "serve", fitted / "shop.store", "--port", 0)
    url, family = url_of(server), server.family()
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60) as connection:
        headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\n"
        connection.sendall(f"POST /v1/recommend HTTP/1.1\r\n{headers}Expect: 100-continue\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        send, number = interrupt
        send(server.pid, number)
        until(lambda: get(f"{url}/healthz") is None)
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
    assert len(server.succeeds().splitlines()) == 2
    until(lambda: not any(map(running, family)), 30)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_signal_while_the_workers_start_ends_the_command_quietly(programs, fitted, number):
    server = programs("streamrec", "serve", fitted / "shop.store", "--port", 0)
    until(lambda: workers(server))
    family = server.family()
    (os.killpg if number == signal.SIGINT else os.kill)(server.pid, number)
    assert server.wait(120) in (0, 130)
    assert "Traceback" not in server.output
    until(lambda: not any(map(running, family)), 30)


def test_mistakes_end_the_command_with_one_message(programs, fitted, tmp_path):
    store = fitted / "shop.store"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "STREAMREC_API_KEY": (store, "--host", "0.0.0.0"),
            "Choose another": (store, "--port", taken.getsockname()[1]),
            "streamrec fit": (write_shop(tmp_path / "unfitted"),),
            "need the settings file": (store, "--watch"),
        }
        for message, arguments in mistakes.items():
            server = programs("streamrec", "serve", *arguments, STREAMREC_API_KEY=" ")
            assert server.wait(120) == 1
            assert message in server.output
            assert len(server.output.splitlines()) == 1


def test_fuzzing_the_openapi_description_finds_no_server_error(programs, shop):
    url = url_of(programs("streamrec", "serve", shop / "shop.store", "--port", 0))
    checks = ("--checks", "not_a_server_error,response_schema_conformance", "--phases", "coverage,fuzzing")
    bounds = ("--max-examples", 50, "--seed", 1, "--generation-database", "none")
    programs("schemathesis", "run", f"{url}/openapi.json", *checks, *bounds).succeeds()
    metrics = get(f"{url}/metrics").text
    assert metric(metrics, 'streamrec_requests_total{path="/v1/recommend",status="200"}') > 10
    assert 'status="5' not in metrics
