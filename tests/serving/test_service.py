import asyncio
import itertools
import math
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import streamrec
from streamrec.errors import ClusterError, RequestError, StoreError
from streamrec.pipelines.cluster.connection import actors_by_worker, connect
from streamrec.pipelines.serving import actor, replica
from streamrec.pipelines.serving.actor import ServingActor
from streamrec.pipelines.serving.queue import MAX_BATCH
from streamrec.recommender import Recommender
from streamrec.storage import Store
from tests.processes import until
from tests.serving.shop import steady_load, write_orders, write_shop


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
    assert service.history("u1") == model.history("u1")


def test_wrong_arguments_fail_only_their_own_call(service):
    with pytest.raises(RequestError, match=r"^n: "):
        service.recommend("u1", n=-1)
    with pytest.raises(RequestError, match="plain lists"):
        service.recommend("u1", at=threading.Lock())
    assert len(service.recommend("u1").items) == 10


def test_replicas_sit_on_different_workers_and_leave_nothing_behind(service, client):
    until(lambda: list(actors_by_worker(client).values()) == [1, 1])
    assert sorted(service.workers) == sorted(client.nthreads())
    service.close()
    until(lambda: not any(worker.state.actors for worker in client.cluster.workers.values()))
    assert client.submit(abs, -1).result() == 1
    with pytest.raises(ClusterError, match="closed"):
        service.recommend("u1")


def test_a_failure_to_place_a_replica_is_logged_once_and_tried_again(fitted, client, monkeypatch, caplog):
    def failing_at_first(client):
        if next(tries) < 2:
            raise OSError("no route")
        return actors_by_worker(client)

    tries = itertools.count()
    monkeypatch.setattr("streamrec.pipelines.serving.replicas.actors_by_worker", failing_at_first)
    streamrec.serve(fitted / "shop.store", client=client).close()
    assert caplog.text.count("OSError: no route") == 1


def test_more_replicas_than_workers_are_refused(fitted, client):
    with pytest.raises(ClusterError, match="3 replicas need a worker each, and the cluster has 2"):
        streamrec.serve(fitted / "shop.store", client=client, replicas=3)


@pytest.mark.parametrize("name", ["replicas", "timeout"])
def test_wrong_options_are_named(fitted, client, name):
    with pytest.raises(RequestError, match=f"^{name}: "):
        streamrec.serve(fitted / "shop.store", client=client, **{name: 0})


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
    sizes, answer = [], ServingActor.answer

    def answer_once_all_wait(self, batch):
        sizes.append(len(pickle.loads(batch)))
        until(lambda: sum(sizes) + len(service._replicas.queue) >= 30)
        return answer(self, batch)

    monkeypatch.setattr(ServingActor, "answer", answer_once_all_wait)
    monkeypatch.setattr(actor, "_BATCH_SECONDS", 60)
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 60)
    with streamrec.serve(fitted / "shop.store", client=client) as service, ThreadPoolExecutor(30) as pool:
        lists = list(pool.map(lambda n: service.recommend("u1", n=n, budget=60), range(1, 31)))
    assert [len(top.items) for top in lists] == list(range(1, 31))
    assert len(sizes) <= 1 + math.ceil(29 / MAX_BATCH)


@pytest.fixture
def first_call_hangs(monkeypatch):
    release, calls, answer = threading.Event(), [], ServingActor.answer

    def hanging_answer(self, batch):
        calls.append(batch)
        if len(calls) == 1:
            release.wait(60)
        return answer(self, batch)

    monkeypatch.setattr(ServingActor, "answer", hanging_answer)
    yield calls
    release.set()


def test_call_to_a_stuck_replica_times_out(fitted, client, first_call_hangs):
    service = streamrec.serve(fitted / "shop.store", client=client, timeout=0.2)
    with service, pytest.raises(ClusterError, match=r"within 0\.2 s"):
        service.recommend("u1", search="exact")


def test_call_that_waits_while_the_service_closes_is_told_so(service, first_call_hangs, monkeypatch):
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 60)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(service.recommend, "u1", search="exact")
        until(lambda: first_call_hangs)
        service.close()
    with pytest.raises(ClusterError, match="closed"):
        waiting.result()


def test_only_a_light_question_is_answered_in_the_workers_event_loop(service, client, monkeypatch):
    loops = {worker.thread_id for worker in client.cluster.workers.values()}
    monkeypatch.setattr(Recommender, "answer", lambda *_, **__: threading.get_ident())
    assert service.recommend("u1", exclude_seen=True) in loops
    for options in ({"n": 101}, {"search": "exact"}, {"budget": 10**6}):
        assert service.recommend("u1", **options) not in loops


def lock_of(replica, client):
    worker = next(worker for worker in client.cluster.workers.values() if worker.address == replica.worker)
    return worker.state.actors[replica._future.key]._model.lock


def test_request_goes_past_a_replica_that_is_learning(service, client):
    for learning in service._replicas.placed:
        with lock_of(learning, client):
            assert [len(service.recommend("u1")) for _ in range(2)] == [10, 10]


def test_learning_holds_up_requests_but_not_the_worker(fitted, client):
    with streamrec.serve(fitted / "shop.store", client=client) as service, ThreadPoolExecutor(1) as pool:
        with lock_of(service._replicas.placed[0], client):
            waiting = pool.submit(service.recommend, "u1")
            for _ in range(3):
                assert client.submit(abs, -1, pure=False, workers=service.workers).result(60) == 1
            assert not waiting.done()
        assert len(waiting.result()) == 10


def test_store_that_cannot_be_read_is_not_read_at_every_poll(fitted, monkeypatch):
    reads, serving = [], ServingActor(Store(fitted / "shop.store"), "a worker")
    monkeypatch.setattr(actor, "load", lambda location: reads.append(location) or 1 / 0)
    monkeypatch.setattr(actor, "_RETRY_SECONDS", 600)
    for _ in range(10):
        until(lambda: asyncio.run(serving.poll()).error)
    assert len(reads) == 1


def test_request_of_a_stuck_replica_goes_to_another(service, first_call_hangs, monkeypatch):
    monkeypatch.setattr(replica, "_HEDGE_SECONDS", 0.1)
    assert len(service.recommend("u1", search="exact").items) == 10


def test_lost_worker_fails_no_request_and_its_replica_comes_back(fitted):
    cluster = connect(workers=3, dashboard=False)
    with cluster as client, streamrec.serve(fitted / "shop.store", client=client, replicas=2) as service:
        lost = service.workers[0]
        worker = next(worker for worker in client.cluster.workers.values() if worker.address == lost)
        with steady_load(lambda number: service.recommend(f"u{number % 30}")):
            client.sync(worker.close)
            until(lambda: len(set(service.workers) - {lost}) == 2)


def test_request_that_is_first_to_meet_a_lost_actor_goes_to_its_successor(fitted, monkeypatch):
    for lookout in ("_watch", "_poll"):  # neither notices the loss
        monkeypatch.setattr(replica.Replica, lookout, _never_failing(getattr(replica.Replica, lookout)))
    cluster = connect(workers=2, dashboard=False)
    with cluster as client, streamrec.serve(fitted / "shop.store", client=client) as service:
        (first,) = service._replicas.placed
        client.sync(next(one for one in client.cluster.workers.values() if one.address == first.worker).close)
        until(lambda: first._future.status != "finished")
        assert len(service.recommend("u1").items) == 10


def _never_failing(coroutine):
    async def run(*arguments):
        with suppress(Exception):
            await coroutine(*arguments)

    return run


def test_worker_that_joins_without_the_store_is_named(fitted, tmp_path, monkeypatch):
    cluster = connect(workers=2, dashboard=False)
    with cluster as client, streamrec.serve(fitted / "shop.store", client=client) as service:
        (lost,) = service.workers
        (other,) = set(client.nthreads()) - {lost}
        monkeypatch.setattr(Store, "__reduce__", lambda _: (Store, (tmp_path / "unmounted",)))
        client.sync(next(one for one in client.cluster.workers.values() if one.address == lost).close)
        assert f"The worker {other} cannot reach the store" in str(until(lambda: service._replicas.error))


def test_store_that_takes_the_served_ones_place_is_served(shop, client, tmp_path):
    config, link = write_shop(tmp_path / "other"), tmp_path / "current"
    write_orders(config.parent, day=1)
    other = streamrec.fit(config, client=client)
    link.symlink_to(shop / "shop.store")
    with streamrec.serve(link, client=client) as service:
        assert service.version == other.version
        assert service.recommend("u1") != other.recommend("u1")
        (tmp_path / "next").symlink_to(config.parent / "shop.store")
        (tmp_path / "next").replace(link)
        until(lambda: service.recommend("u1") == other.recommend("u1"))


@pytest.mark.slow
def test_service_that_is_left_open_ends_quietly(fitted):
    program = "import streamrec; service = streamrec.serve('shop.store')"
    ran = subprocess.run([sys.executable, "-c", program], cwd=fitted, capture_output=True, timeout=600)
    assert (ran.returncode, ran.stderr) == (0, b"")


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
