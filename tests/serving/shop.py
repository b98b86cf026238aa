"""A small shop on disk, and ways to serve it and put it under load."""

import asyncio
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd

from streamrec.pipelines.serving.server import serve_http
from streamrec.settings import read_settings
from tests.processes import until

HOSTILE = "<script>alert(1)</script>"
DEPARTMENTS = ("bakery", "dairy", "garden")
SETTINGS = """
store = "{store}"

[events]
path = "orders-*.csv"
user = "customer"
item = "product"
time = "time"

[items]
path = "products.csv"
id = "product"
name = "name"
attributes = ["department", "brand"]
available = "in_stock"

[ranker]
bits = 16
"""


def write_orders(folder, day, baskets=300, users=30, start="2024-01-01"):
    """One day's baskets of three. A user keeps to one department; `p0` is in the first."""
    random = np.random.default_rng(day)
    customers = np.repeat(np.arange(baskets) % users, 3)
    products = random.integers(20, size=len(customers)) * 3 + customers % 3
    seconds = day * 86_400 + np.arange(len(customers)) // 3
    orders = pd.DataFrame({"customer": customers, "product": products}).astype(str).radd(["u", "p"])
    orders["time"] = pd.Timestamp(start) + pd.to_timedelta(seconds, "s")
    orders.to_csv(folder / "draft", index=False)
    (folder / "draft").rename(folder / f"orders-{day}.csv")


def write_products(folder, hidden=()):
    products = pd.DataFrame({"product": [f"p{number}" for number in range(60)]})
    products["name"] = [HOSTILE, *(f"Product no. {number}" for number in range(1, 60))]
    products["department"] = DEPARTMENTS * 20
    products["brand"] = [f"brand {number % 4}" for number in range(60)]
    products["in_stock"] = ~products["product"].isin(hidden)
    products.to_csv(folder / "products.csv", index=False)


def write_shop(folder, store="shop.store"):
    """The settings file of a shop that is not fitted yet."""
    folder.mkdir(exist_ok=True)
    write_orders(folder, day=0)
    write_products(folder)
    (folder / "streamrec.toml").write_text(SETTINGS.format(store=store))
    return folder / "streamrec.toml"


def get(url, **options):
    """The response, or None while nothing listens."""
    try:
        return httpx.get(url, trust_env=False, timeout=60, **options)
    except httpx.TransportError:
        return None


def wait_until_ready(url, replicas=1):
    until(lambda: (health := get(f"{url}/healthz")) and health.json()["replicas"] == replicas, 300)


def url_of(server):
    """The address of a `streamrec serve --port 0` program, once it is ready."""
    server.wait_for("Ready at")
    return re.search(r"Ready at (\S+)", server.output)[1]


def metric(text, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])


@contextmanager
def serving(config, client, key=None, ready=True, watch=False):
    """An HTTP client of a real server that runs in a thread."""
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = serve_http(read_settings(config), config, client, listener, 1, key, watch, stop)
        running = thread.submit(asyncio.run, server)
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                until(lambda: not ready or running.done() or http.get("/readyz").is_success, 300)
                assert not running.done()
                yield http
        finally:
            stop.set()
            running.result()


@contextmanager
def steady_load(request, threads=4, most=20_000):
    """Call `request(number)` from several threads meanwhile. Yields the results; a failure is raised."""
    stop, results = threading.Event(), []

    def keep_asking():
        for number in range(most):
            results.append(request(number))
            if stop.wait(0.05):
                break

    def wait_for_more():
        target = len(results) + 5 * threads
        until(lambda: len(results) >= target or any(caller.done() for caller in callers))

    with ThreadPoolExecutor(threads) as pool:
        callers = [pool.submit(keep_asking) for _ in range(threads)]
        try:
            wait_for_more()
            yield results
            wait_for_more()
        finally:
            stop.set()
        for caller in callers:
            caller.result()
