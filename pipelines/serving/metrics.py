"""The service's Prometheus metrics."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamrec.pipelines import quality
from streamrec.pipelines.serving.replicas import Replicas

_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Meter:
    """ASGI middleware that counts and times requests. Unknown paths share one label."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, paths: set[str]) -> None:
        self._app, self._paths = app, paths
        self._count = Counter("streamrec_requests", "HTTP requests.", ["path", "status"], registry=registry)
        self._seconds = Histogram(
            "streamrec_request_seconds", "Time to answer.", ["path"], registry=registry, buckets=_SECONDS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._count.labels(path, status).inc()
            self._seconds.labels(path).observe(time.perf_counter() - start)


class ReplicaCollector(Collector):
    """The state of the replicas, and of the latest version that one of them serves."""

    def __init__(self, replicas: Replicas) -> None:
        self._replicas = replicas

    def collect(self) -> Iterator[Metric]:
        replicas = self._replicas
        stale = sum(replica.status.error is not None for replica in replicas.placed)
        yield _gauge("replicas_wanted", "Replicas asked for.", replicas.wanted)
        yield _gauge("replicas_ready", "Replicas that answer requests.", len(replicas.ready))
        yield _gauge("replicas_stale", "Replicas that cannot read the latest commit.", stale)
        yield _gauge("shelves_refused", "1 while the latest shelves are wrong.", bool(replicas.shelf_problem))
        yield _gauge("requests_waiting", "Requests that wait for a replica.", len(replicas.queue))
        yield CounterMetricFamily("streamrec_replica_failures", "Replicas lost.", replicas.failures)
        yield _gauge("exposures_waiting", "Exposures that are not written yet.", len(replicas.recorder))
        yield CounterMetricFamily("streamrec_exposures_lost", "Exposures dropped.", replicas.recorder.lost)
        if replicas.version is None:
            return
        yield _gauge("version", "The oldest version that a replica serves.", replicas.version)
        latest = max((replica.status for replica in replicas.ready), key=lambda status: status.version or 0)
        rows = GaugeMetricFamily("streamrec_store_rows", "Rows read, by their fate.", labels=["fate"])
        for fate, count in (latest.rows or {}).items():
            rows.add_metric([fate], count)
        yield rows
        if latest.quality:
            for figure, (name, meaning) in quality.GAUGES.items():
                yield _gauge(name, meaning, latest.quality[figure])


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"streamrec_{name}", meaning, float(value))
