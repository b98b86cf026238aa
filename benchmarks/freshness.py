"""From `POST /v1/events` to a changed list, on the grocery store, while other events pour in.

`streamrec serve --watch` runs with its defaults and event ids. The load is the grocery log again, under new
ids and times, in 50 requests a second. Five times a second a newcomer buys the guests' best item; the clock
runs from when that request was due until the newcomer's list of unseen items is theirs and lacks that item.
"""

import argparse
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

import streamrec
from benchmarks import logs
from tests.processes import Program, free_port

TARGET_SECONDS, GIVE_UP_SECONDS = 2.0, 20.0
REQUESTS, PROBES = 50, 5  # a second
HIGHEST_RATE = 80_000


class Shop:
    """The service's callers."""

    def __init__(self, events: pd.DataFrame, port: int) -> None:
        self._events, self._port, self._local = events, port, threading.local()
        self._sent, self._newcomers, self._clock = len(events), count(), int(events.time.max().timestamp())

    def call(self, path: str, body: Any) -> Any:
        if time.monotonic() - getattr(self._local, "used", -np.inf) > 1:  # the server closes idle connections
            self._local.connection = HTTPConnection("127.0.0.1", self._port, timeout=GIVE_UP_SECONDS)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._local.connection.request("POST", f"/v1/{path}", content, {"Content-Type": "application/json"})
        answer = self._local.connection.getresponse()
        self._local.used, result = time.monotonic(), json.load(answer)
        if answer.status != 200 or result.get("rejected"):
            raise OSError(f"{path}: {result}")
        return result

    def bodies(self, size: int, number: int) -> list[bytes]:
        """Requests of `size` events each, made beforehand so that the service has the processor."""
        ids = np.arange(self._sent, self._sent + size * number)
        self._sent += len(ids)
        rows = self._events.iloc[ids % len(self._events)].assign(id=ids, time=self._clock + ids // 100)
        texts = (rows[start : start + size].to_json(orient="records") for start in range(0, len(ids), size))
        return [b'{"events":%s}' % text.encode() for text in texts]

    def measure(self, rate: int, seconds: int) -> np.ndarray:
        """The seconds that each probe took. Raises `OSError` if the service does not keep up."""
        bodies = self.bodies(rate // REQUESTS, seconds * REQUESTS)
        item, moment = self.call("recommend", {})["items"][0], self._clock + self._sent // 100
        users = [f"newcomer-{next(self._newcomers)}" for _ in range(seconds * PROBES)]
        probes = [{"events": [{"user": user, "item": item, "id": user, "time": moment}]} for user in users]
        start, over = time.monotonic() + 0.5, threading.Event()

        def send(due: float, body: Any) -> float:
            if not over.wait(max(0, due - time.monotonic())):
                self.call("events", body)
            return time.monotonic() - due

        with ThreadPoolExecutor(32) as pool, ThreadPoolExecutor(8) as prober:
            sends = [pool.submit(send, start + k / REQUESTS, body) for k, body in enumerate(bodies)]
            sends += [prober.submit(send, start + k / PROBES, body) for k, body in enumerate(probes)]
            try:
                waits = [self._await(user, item, start + k / PROBES) for k, user in enumerate(users)]
                if max(sent.result() for sent in sends) > TARGET_SECONDS:
                    raise OSError("the load could not be sent in time")
            finally:
                over.set()
        return np.array(waits)

    def _await(self, user: str, item: str, due: float) -> float:
        time.sleep(max(0, due - time.monotonic()))
        while time.monotonic() < due + GIVE_UP_SECONDS:
            top = self.call("recommend", {"user": user, "exclude_seen": True})
            if not top["guest"] and item not in top["items"]:
                return time.monotonic() - due
            time.sleep(0.05)
        raise OSError(f"a list had not changed after {GIVE_UP_SECONDS:.0f} s")


def holds(shop: Shop, rate: int, seconds: int) -> bool:
    try:
        waits = shop.measure(rate, seconds)
    except OSError as error:
        print(f"{rate:>7,} events a second: {error}", flush=True)
        return False
    median, p95 = np.percentile(waits, [50, 95])
    figures = f"median {median:.2f} s, p95 {p95:.2f} s, longest {waits.max():.2f} s"
    print(f"{rate:>7,} events a second: {figures} ({len(waits)} probes)", flush=True)
    return bool(p95 < TARGET_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=int, nargs="+", default=range(5000, HIGHEST_RATE + 1, 5000))
    parser.add_argument("--seconds", type=int, default=60, help="at each rate; a minute spans a snapshot")
    options, log, port, best = parser.parse_args(), logs.load("grocery"), free_port(), 0
    with tempfile.TemporaryDirectory() as name:
        config, settings = Path(name, "streamrec.toml"), log.settings(Path(name, "store"))
        settings["events"]["id"] = "id"
        config.write_text(tomli_w.dumps(settings))
        streamrec.fit(config, events=log.events.assign(id=log.events.index), items=log.items, quiet=True)
        command = "streamrec", "serve", config, "--watch", "--port", port
        server, shop = Program(command, name, Path(name, "serve.log")), Shop(log.events, port)
        try:
            server.wait_for("Ready")
            for rate in options.rates:
                if not holds(shop, rate, options.seconds):
                    break
                best = rate
        finally:
            server.kill_family()
        print(f"Snapshots made meanwhile: {server.output.count('Made the snapshot')}.")
    print(f"The highest rate with p95 under {TARGET_SECONDS:.0f} s: {best:,} events a second.")


if __name__ == "__main__":
    main()
