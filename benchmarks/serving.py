"""One `recommend` on the grocery log: the library, then an actor, then HTTP under `wrk`.

Every row asks for the top ten of the same users, with default options. The callers run on the same
machine as the service, so with few cores they take some of its time.
"""

import argparse
import asyncio
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import streamrec
from benchmarks import logs
from streamrec.pipelines.cluster.connection import connect

CALLERS = 32

_SCRIPT = """
local bodies, posts, sent = {%s}, {}, 0
function init()
  for k, body in ipairs(bodies) do
    posts[k] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return posts[sent %% #posts + 1]
end
function done(all, latency)
  local errors, rate = all.errors, all.requests / all.duration * 1e6
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(latency:percentile(50) / 1000, latency:percentile(99) / 1000, rate, failed)
end
"""


def report(name: str, latencies: Sequence[float], seconds: float | None = None) -> None:
    p50, p99 = np.percentile(latencies, [50, 99]) * 1000
    print(f"{name:28}{p50:9.3f}{p99:9.3f}{len(latencies) / (seconds or sum(latencies)):12,.0f}", flush=True)


def timed(call: Callable[[str], object], user: str) -> float:
    start = time.perf_counter()
    call(user)
    return time.perf_counter() - start


def measure_library(store: Path, users: list[str]) -> float:
    """Returns the lists a second."""
    model = streamrec.load(store)
    model.warm_up()
    print(f"{'':28}{'p50 ms':>9}{'p99 ms':>9}{'requests/s':>12}")
    report("library", latencies := [timed(model.recommend, user) for user in users])
    return len(users) / sum(latencies)


def measure_actor(store: Path, users: list[str], replicas: int) -> None:
    cluster = connect(processes=True, workers=replicas, dashboard=False)
    with cluster as client, streamrec.serve(store, client=client, replicas=replicas) as service:
        report("actor, 1 caller", [timed(service.recommend, user) for user in users])
        with ThreadPoolExecutor(CALLERS) as pool:
            start = time.perf_counter()
            latencies = list(pool.map(lambda user: timed(service.recommend, user), users))
            report(f"actor, {CALLERS} callers", latencies, time.perf_counter() - start)


@contextmanager
def server(
    store: Path, replicas: int, python: str = sys.executable, options: Sequence[str] = ()
) -> Iterator[int]:
    """The port of a `streamrec serve` that is ready, from the release that a Python has installed."""
    command = [python, "-P", "-m", "streamrec", "serve", str(store), "--port=0", f"--replicas={replicas}"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                int(found[1]) for line in process.stderr if (found := re.match(r"Ready.*:(\d+)", line))
            )
        finally:
            process.terminate()


async def post_each(port: int, posts: Sequence[tuple[str, dict]]) -> list[float]:
    """One connection's latencies for requests by name. A client library would cost more than the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = b"POST /v1/%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    latencies = []
    for name, arguments in posts:
        body, start = json.dumps(arguments).encode(), time.perf_counter()
        writer.write(head % name.encode() + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        headers = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
        latencies.append(time.perf_counter() - start)
        assert headers.startswith(b"HTTP/1.1 200"), answer
        assert name == "page" or len(json.loads(answer)["items"]) == 10, answer
    writer.close()
    return latencies


def under_wrk(port: int, users: list[str], folder: str, connections: int, seconds: int) -> list[float]:
    """The median and the 99th percentile in milliseconds, and the lists a second."""
    bodies = ", ".join(f"[[{json.dumps({'user': user})}]]" for user in users)
    (script := Path(folder, "post.lua")).write_text(_SCRIPT % bodies)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script)]
    said = subprocess.check_output([*command, f"http://127.0.0.1:{port}/v1/recommend"], text=True)
    *figures, failed = map(float, said.splitlines()[-1].split())
    assert not failed, said
    return figures


def measure_http(port: int, users: list[str], folder: str, seconds: int, library: float) -> None:
    for connections in (1, CALLERS):
        p50, p99, rate = under_wrk(port, users, folder, connections, seconds)
        name = f"HTTP, {connections} connection{'s' * (connections > 1)}"
        print(
            f"{name:28}{p50:9.3f}{p99:9.3f}{rate:12,.0f}  {rate / library:.2f} of the library's", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a grocery store to use, or to fit and keep")
    parser.add_argument("--requests", type=int, default=4000, help="for each row in Python")
    parser.add_argument("--seconds", type=int, default=10, help="for each row of HTTP")
    parser.add_argument("--replicas", type=int, default=1)
    logs.add_data_option(parser)
    options = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("Install wrk, such as with `apt-get install wrk`.")
    log = logs.load("grocery")
    users = list(np.random.default_rng(0).choice(list(log.events.user.unique()), options.requests).tolist())
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or Path(folder, "grocery.store")
        if not store.exists():
            streamrec.fit(log.settings(store), events=log.events, items=log.items)
        library = measure_library(store, users)
        measure_actor(store, users, options.replicas)
        with server(store, options.replicas) as port:
            measure_http(port, users, folder, options.seconds, library)


if __name__ == "__main__":
    main()
