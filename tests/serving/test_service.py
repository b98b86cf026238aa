import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamrec
from streamrec.errors import ClusterError, RequestError, StoreError
from streamrec.pipelines.cluster import actors_by_worker, connect
from streamrec.pipelines.serving import replica
from streamrec.pipelines.serving.actor import ServingActor
from tests.processes import until
from tests.serving.shop import steady_load, write_orders


@pytest.fixture
def service(fitted, client):
    with streamrec.serve(fitted / "shop.store", client=client, replicas=2) as service:
        yield service


def test_service_answers_like_the_library(service, fitted):
    model = streamrec.load(fitted / "shop.store")
    calls = [
        lambda source: source.recommend("u1", n=7, context=["p4"], where={"brand": ["brand 1"]}),
        lambda source: source.recommend(None, search="mcts", budget=30),
        lambda source: source.recommend("u2", explore=True, seed=3),
        lambda source: source.rank("u1", ["p1", "p2", "p3"]),
        lambda source: source.similar("p4", n=3),
    ]
    for call in calls * 2:
        assert call(service).to_json() == call(model).to_json()
    assert service.explain("u1", "p4").parts == model.explain("u1", "p4").parts


def test_wrong_arguments_fail_only_their_own_call(service):
    with pytest.raises(RequestError, match=r"^n: "):
        service.recommend("u1", n=-1)
    with pytest.raises(RequestError, match="plain lists"):
        service.recommend("u1", exclude=threading.Lock())
    assert len(service.recommend("u1").items) == 10


def test_replicas_sit_on_different_workers_and_leave_nothing_behind(service, client):
    until(lambda: list(actors_by_worker(client).values()) == [1, 1])
    assert sorted(service.workers) == sorted(client.nthreads())
    service.close()
    until(lambda: not any(worker.state.actors for worker in client.cluster.workers.values()))
    assert client.submit(abs, -1).result() == 1
    with pytest.raises(ClusterError, match="closed"):
        service.recommend("u1")


def test_more_replicas_than_workers_are_refused(fitted, client):
    with pytest.raises(ClusterError, match="3 replicas need a worker each, and the cluster has 2"):
        streamrec.serve(fitted / "shop.store", client=client, replicas=3)


def test_missing_or_damaged_store_is_an_error_at_the_start(shop, client):
    with pytest.raises(StoreError, match="no store"):
        streamrec.serve(shop / "other.store", client=client)
    for file in (shop / "shop.store").rglob("zarr.json"):
        file.unlink()
    with pytest.raises(StoreError):
        streamrec.serve(shop / "shop.store", client=client)


def test_service_starts_its_own_cluster_inside_a_running_event_loop(fitted):
    async def cell():
        with streamrec.serve(fitted / "shop.store") as service:
            return service.recommend("u1", n=3).items

    assert len(asyncio.run(cell())) == 3


def test_requests_that_wait_together_share_a_call(fitted, client, monkeypatch):
    calls, answer = [], ServingActor.answer

    def slow_answer(self, batch):
        calls.append(batch)
        time.sleep(0.2)
        return answer(self, batch)

    monkeypatch.setattr(ServingActor, "answer", slow_answer)
    with streamrec.serve(fitted / "shop.store", client=client) as service, ThreadPoolExecutor(30) as pool:
        lists = list(pool.map(lambda n: service.recommend("u1", n=n), range(1, 31)))
    assert [len(top.items) for top in lists] == list(range(1, 31))
    assert len(calls) < 15


@pytest.fixture
def first_call_hangs(monkeypatch):
    release, calls, answer = threading.Event(), [], ServingActor.answer

    def hanging_answer(self, batch):
        calls.append(batch)
        if len(calls) == 1:
            release.wait(60)
        return answer(self, batch)

    monkeypatch.setattr(ServingActor, "answer", hanging_answer)
    yield
    release.set()


def test_call_to_a_stuck_replica_times_out(fitted, client, first_call_hangs):
    service = streamrec.serve(fitted / "shop.store", client=client, timeout=0.2)
    with service, pytest.raises(ClusterError, match=r"within 0\.2 s"):
        service.recommend("u1")


def test_request_of_a_stuck_replica_goes_to_another(service, first_call_hangs, monkeypatch):
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 0.1)
    assert len(service.recommend("u1").items) == 10


def test_lost_worker_fails_no_request_and_its_replica_comes_back(fitted):
    cluster = connect(workers=3, dashboard=False)
    with cluster as client, streamrec.serve(fitted / "shop.store", client=client, replicas=2) as service:
        lost = service.workers[0]
        worker = next(worker for worker in client.cluster.workers.values() if worker.address == lost)
        with steady_load(lambda number: service.recommend(f"u{number % 30}")):
            client.sync(worker.close)
            until(lambda: len(set(service.workers) - {lost}) == 2)


def test_commits_under_load_fail_no_request_and_mix_no_versions(shop, client):
    models = [streamrec.load(shop / "shop.store")]
    service = streamrec.serve(shop / "shop.store", client=client, replicas=2)
    with service, steady_load(lambda _: service.recommend("u1")) as lists:
        for day, rebuild in ((1, False), (2, True)):
            write_orders(shop, day)
            models.append(streamrec.fit(shop / "streamrec.toml", client=client, rebuild=rebuild))
            until(lambda: service.version == models[-1].version)
    expected = {model.version: model.recommend("u1").to_json() for model in models}
    assert {lists[0].version, lists[-1].version} == {models[0].version, models[-1].version}
    assert all(top.to_json() == expected[top.version] for top in lists)
