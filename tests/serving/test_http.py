import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

import streamrec
from streamrec.pipelines.serving import app, guard, replica
from streamrec.pipelines.serving.actor import ServingActor
from streamrec.pipelines.serving.bodies import RecommendBody
from streamrec.pipelines.serving.protocol import MAX_HEADERS
from streamrec.recommender import Recommender
from streamrec.requests import REQUESTS
from tests.processes import until
from tests.serving.shop import metric, serving, write_shop

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def http(fitted, client):
    with serving(fitted / "streamrec.toml", client) as http:
        yield http


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("recommend", {"user": "u1", "n": 4, "context": ["p7"], "exclude": ["p1"], "at": "2024-02-01"}),
        ("recommend", {"user": None, "where": {"department": ["dairy"]}, "max_per": {"brand": 2}}),
        ("recommend", {"user": 42, "search": "mcts", "budget": 20, "rerank": False}),
        ("recommend", {"where": {"brand": {"not": ["brand 1"]}}, "pin": {"2": "p0"}}),
        ("recommend", {"boost": [{"where": {"department": "dairy"}, "times": 9}]}),
        ("newest", {"n": 3}),
        ("newest", {"user": "u1", "exclude_seen": True, "variety": 0.5, "fields": ["brand"]}),
        ("recommend", {"where": {"name": {"not": {"contains": "NO. 1"}}}, "variety": 1}),
        ("trending", {"boost": [{"where": {"name": {"contains": "5"}}, "times": 9, "until": "2024-01-01"}]}),
        ("similar", {"item": ["p4", "unknown"], "user": "u1", "exclude_bought": True}),
        ("rank", {"user": "u1", "items": ["p1", "p2", "p3"], "weights": [1, 0.5, 1000]}),
        ("recommend_values", {"user": "u1", "attribute": "brand", "n": 2}),
        ("trending", {"over": "weeks"}),
        ("alternatives", {"item": "p4", "user": "u1"}),
        ("recommend", {"user": "u1", "exclude_bought": 30}),
        ("similar", {"item": ["p4", "p7"]}),
        ("rank", {"user": "u1", "items": ["p1", "p2", "p3"]}),
        ("similar", {"item": "p4", "n": 3}),
    ],
)
def test_http_answers_like_the_library(http, fitted, method, body):
    model = streamrec.load(fitted / "shop.store")
    answer, top = http.post(f"/v1/{method}", json=body).json(), getattr(model, method)(**body)
    assert (answer["items"], answer["scores"]) == (top.items, list(top.scores))
    assert answer["fields"] == top.fields
    assert answer["version"] == model.version


def test_explain_history_and_users_answer_like_the_library(http, fitted):
    model = streamrec.load(fitted / "shop.store")
    assert http.post("/v1/explain", json={"item": "p4"}).json() == model.explain(None, "p4").to_json()
    history = http.post("/v1/history", json={"user": "u1", "n": 3}).json()
    assert history == {"history": [entry.to_json() for entry in model.history("u1", 3)]}
    assert http.get("/v1/users").json() == {"users": model.users()}


@pytest.mark.parametrize("name", [name for name in REQUESTS if REQUESTS[name].parameters])
def test_each_request_has_a_route_that_is_described_with_its_arguments(http, name):
    described = http.get("/openapi.json").json()
    route = described["paths"][f"/v1/{name}"]["post"]
    body = route["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    fields = described["components"]["schemas"][body]["properties"]
    assert list(fields) == list(REQUESTS[name].parameters)
    assert all(field["description"] for field in fields.values())
    assert route["responses"]["200"]["content"]["application/json"]["schema"]


def test_a_table_is_answered_by_its_columns(http, fitted):
    model = streamrec.load(fitted / "shop.store")
    for name, body in (
        ("recommend_many", {"users": ["u1", "u2"], "n": 2}),
        ("audience", {"item": "p4", "n": 3}),
    ):
        assert http.post(f"/v1/{name}", json=body).json() == getattr(model, name)(**body).to_dict("list")


def test_null_stands_for_any_fields_default(http):
    nulls = dict.fromkeys(RecommendBody.model_fields)
    assert http.post("/v1/recommend", json=nulls).json() == http.post("/v1/recommend", json={}).json()


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("recommend", {"n": 1001}, "n"),
        ("recommend", {"n": "ten"}, "n"),
        ("recommend", {"n": True}, "n"),
        ("recommend", {"budget": 10**9}, "budget"),
        ("recommend", {"deadline_ms": float("nan")}, "deadline_ms"),
        ("recommend", {"user": ["u1"]}, "user"),
        ("recommend", {"user": "\ud800"}, "user"),
        ("recommend", {"usr": "u1"}, "usr"),
        ("recommend", {"context": ["p1"] * 1001}, "context"),
        ("recommend", {"where": {"colour": ["red"]}}, "where"),
        ("recommend", {"at": "soon"}, "at"),
        ("recommend", [], "body"),
        ("rank", {"user": "u1"}, "items"),
        ("similar", {}, "item"),
        ("recommend", {"where": {"brand": {"below": 5}}}, "where"),
        ("recommend", {"boost": [{"times": 2}]}, "boost"),
        ("recommend", {"pin": {"first": "p1"}}, "pin"),
        ("page", {"shelves": ["nowhere"]}, "shelves"),
        ("recommend_many", {"users": ["u1"] * 1001}, "users"),
    ],
)
def test_bad_input_gets_a_422_that_names_the_field(http, path, body, field):
    response = http.post(f"/v1/{path}", content=json.dumps(body), headers=JSON)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert response.json()["detail"].startswith(field)


@pytest.mark.parametrize(
    "content", [b"{", b"\xff\xfe\xfd", b"[" * 100_000, b'{"n": ' + b"9" * 5000 + b"}"], ids=len
)
def test_body_that_is_not_json_gets_a_400(http, content):
    assert http.post("/v1/recommend", content=content, headers=JSON).status_code == 400


def test_large_body_is_refused_with_or_without_a_stated_length(http):
    chunks = [b" " * 2**16] * 17
    for content in (b"".join(chunks), iter(chunks)):
        refused = http.post("/v1/recommend", content=content, headers=JSON)
        assert (refused.status_code, refused.json()["detail"][:23]) == (413, "body: larger than 1 MiB")
    assert http.post("/v1/events", content=b'{"events": []}' + b"".join(chunks), headers=JSON).is_success


def test_stalled_body_gives_up_its_place(http, monkeypatch):
    monkeypatch.setattr(guard, "MAX_SILENCE_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60) as connection:
        headers = b"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\n"
        connection.sendall(b"POST /v1/recommend HTTP/1.1\r\n" + headers + b"\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_endless_headers_are_refused(http):
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nNote: " + b"x" * MAX_HEADERS)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_client_that_offers_http_2_is_answered_like_any_other(http):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    caller, body = HTTPConnection("127.0.0.1", http.base_url.port, timeout=60), {"user": "u1", "n": 3}
    for headers in (JSON, JSON | offer, JSON | offer, JSON):
        caller.request("POST", "/v1/recommend", json.dumps(body), headers)
        assert json.load(caller.getresponse()) == http.post("/v1/recommend", json=body).json()
    caller.close()


def test_each_of_a_crowd_of_callers_gets_its_own_list(http, fitted):
    model, asked = streamrec.load(fitted / "shop.store"), [(f"u{k % 7}", 1 + k % 5) for k in range(60)]
    callers = [HTTPConnection("127.0.0.1", http.base_url.port, timeout=60) for _ in asked]
    for caller, (user, n) in zip(callers, asked):
        caller.request("POST", "/v1/recommend", json.dumps({"user": user, "n": n}), JSON)
    for caller, (user, n) in zip(callers, asked):
        assert json.load(caller.getresponse())["items"] == model.recommend(user, n).items
        caller.close()


def test_without_a_key_other_sites_pages_are_kept_out(http):
    for host in ("localhost:1", "[::1]:8000", "127.0.0.1"):
        assert http.get("/healthz", headers={"Host": host}).status_code == 200
    for host in ("shop.example", "127.0.0.1.shop.example", "shop.example@localhost", "["):
        refused = http.post("/v1/recommend", json={}, headers={"Host": host})
        assert (refused.status_code, refused.json()["field"]) == (403, "Host")
    assert http.post("/v1/recommend", content="{}", headers={"Content-Type": "text/plain"}).status_code == 415
    assert http.post("/v1/recommend", content="{}").status_code == 415


def test_with_a_key_everything_that_holds_data_needs_it(fitted, client):
    with serving(fitted / "streamrec.toml", client, key="sesame") as http:
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": b"Bearer \xe9"}):
            for path in ("/v1/recommend", "/v1/events", "/page/view", "/page/start"):
                assert http.post(path, json={}, headers=wrong).status_code == 401
            assert http.get("/metrics", headers=wrong).status_code == 401
        right = {"Authorization": "Bearer sesame", "Host": "shop.example"}
        assert http.post("/v1/recommend", json={}, headers=right).status_code == 200
        assert {http.get(path).status_code for path in ("/", "/healthz", "/readyz")} == {200}


def test_metrics_show_requests_replicas_and_live_quality(http):
    http.post("/v1/recommend", json={})
    http.get("/no/such/path")
    text = http.get("/metrics").text
    assert metric(text, 'streamrec_requests_total{path="/v1/recommend",status="200"}') >= 1
    assert metric(text, 'streamrec_requests_total{path="other",status="404"}') == 1
    assert metric(text, "streamrec_replicas_ready") == metric(text, "streamrec_version") == 1
    assert metric(text, 'streamrec_store_rows{fate="events"}') == 900
    assert 0 < metric(text, "streamrec_quality_ndcg_at_10") < 1


def test_service_is_ready_only_with_a_commit_and_compiled_kernels(tmp_path, client, monkeypatch):
    compiling, compiled = threading.Event(), threading.Event()
    monkeypatch.setattr(Recommender, "warm_up", lambda _: (compiling.set(), compiled.wait(60)))
    config = write_shop(tmp_path)
    with serving(config, client, ready=False) as http:
        assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (200, 503)
        streamrec.fit(config, client=client)
        assert compiling.wait(60)
        assert http.get("/readyz").status_code == http.post("/v1/recommend", json={}).status_code == 503
        compiled.set()
        until(lambda: http.get("/readyz").status_code == 200)


def test_damaged_commit_leaves_the_last_good_version_served(shop, client):
    with serving(shop / "streamrec.toml", client) as http:
        damaged = shop / "shop.store/commits/000000000002.json"
        damaged.write_text("{}")
        until(lambda: metric(http.get("/metrics").text, "streamrec_replicas_stale"))
        assert http.post("/v1/recommend", json={}).json()["version"] == 1
        damaged.unlink()
        until(lambda: not metric(http.get("/metrics").text, "streamrec_replicas_stale"))


@pytest.mark.parametrize("limit", [(guard, "MAX_IN_FLIGHT", 2), (app, "LONG_QUEUE", 1)])
def test_overload_gets_a_503_and_not_a_place_in_the_queue(http, monkeypatch, limit):
    busy, release, answer = threading.Event(), threading.Event(), ServingActor.answer
    monkeypatch.setattr(
        ServingActor, "answer", lambda *call: (busy.set(), release.wait(60), answer(*call))[2]
    )
    monkeypatch.setattr(app, "MAX_DELAY_SECONDS", 0)
    monkeypatch.setattr(app, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 60)
    monkeypatch.setattr(*limit)
    with ThreadPoolExecutor(2) as pool:
        taken = [pool.submit(http.post, "/v1/recommend", json={"search": "exact"})]
        assert busy.wait(60)
        taken.append(pool.submit(http.post, "/v1/recommend", json={}))
        until(lambda: metric(http.get("/metrics").text, "streamrec_requests_waiting"))
        refused = http.post("/v1/recommend", json={})
        release.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [request.result().status_code for request in taken] == [200, 200]


@pytest.fixture
def heavy(monkeypatch):
    """Notes each request's `n` as it is answered. An exact search waits for `heavy.go`, and takes a while."""
    answer = Recommender.answer

    def slow_answer(model, call):
        state.answered.append(call.arguments["n"])
        if call.arguments["search"] == "exact":
            state.go.wait(60)
            time.sleep(0.1)
        return answer(model, call)

    state = SimpleNamespace(answered=[], go=threading.Event())
    monkeypatch.setattr(Recommender, "answer", slow_answer)
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 60)
    monkeypatch.setattr(app, "TIMEOUT_SECONDS", 60)
    yield state
    state.go.set()


def send_heavy(http, heavy, count):
    """The connections of so many exact searches, once the first is being answered and the rest wait."""
    callers = [HTTPConnection("127.0.0.1", http.base_url.port, timeout=60) for _ in range(count)]
    for caller in callers:
        caller.request("POST", "/v1/recommend", json.dumps({"search": "exact", "n": 1}), JSON)
        until(lambda: heavy.answered)
    until(lambda: waiting(http) == count - 1)
    return callers


def waiting(http):
    return metric(http.get("/metrics").text, "streamrec_requests_waiting")


def test_heavy_requests_whose_callers_left_are_not_computed(http, heavy):
    for caller in send_heavy(http, heavy, 30):
        caller.close()
    until(lambda: waiting(http) == 0)
    heavy.go.set()
    assert http.post("/v1/recommend", json={"search": "exact", "n": 2}).is_success
    assert heavy.answered == [1, 2]


def test_a_light_request_waits_for_one_heavy_one_at_most_and_is_not_refused_for_them(
    http, heavy, monkeypatch
):
    callers = send_heavy(http, heavy, 5)
    monkeypatch.setattr(app, "LONG_QUEUE", 2)
    monkeypatch.setattr(app, "MAX_DELAY_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        light = pool.submit(http.post, "/v1/recommend", json={"n": 2})
        until(lambda: waiting(http) == 5 or light.done())
        heavy.go.set()
    assert [light.result().status_code, *(caller.getresponse().status for caller in callers)] == [200] * 6
    assert heavy.answered == [1, 2, 1, 1, 1, 1]
