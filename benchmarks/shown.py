"""What shown lists cost: the pages a second that recording takes, their bytes, and the time to learn them."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tomli_w

import streamrec
from benchmarks import logs
from benchmarks.serving import CALLERS, post_each, server
from streamrec.storage import Store, exposures

EVENTS = 100_000  # the latest of grocery
PAGES = 4096  # a round
LISTS, LENGTH = 20_000, 10
SETTLE_SECONDS = 6.0  # until a page is written, committed and learned


def pages_a_second(config: Path, users: list[str], rounds: int, watch: bool) -> tuple[float, float]:
    """Previews and recorded pages take turns. The processor time of all the service's processes counts."""

    async def ask(record: bool) -> None:
        posts = [("page", {"user": user, "shelves": ["home"], "record": record}) for user in users]
        await asyncio.gather(*(post_each(port, posts[caller::CALLERS]) for caller in range(CALLERS)))

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in children)

    with server(config, 1, options=["--watch"] if watch else []) as port:
        children, seconds = psutil.Process().children(recursive=True), np.zeros((rounds + 1, 2))
        for turn, side in np.ndindex(seconds.shape):  # the first round warms up
            start, record = used(), (side + turn) % 2
            asyncio.run(ask(bool(record)))
            time.sleep(SETTLE_SECONDS)
            seconds[turn, record] = used() - start
        start = used()
        time.sleep(2 * SETTLE_SECONDS)
        idle = (used() - start) / 2  # what the wait after each round costs in any case
    return tuple(len(users) * rounds / (seconds[1:] - idle).sum(axis=0))


def report_bytes(store: Store) -> None:
    head = store.head()
    logged, files = (
        sum(entry.ref.size for entry in head.entries("shown")),
        exposures.current_files(store, head),
    )
    recorded = sum(Path(store.location, file.path).stat().st_size for file in files)
    event = sum(entry.ref.size for entry in head.entries("block")) / head.totals.events
    print(f"A list of {LENGTH}: {logged / head.shown_lists:.0f} bytes in the log; an event: {event:.0f}")
    print(
        f"Until its record expires: {recorded / sum(file.rows for file in files):.0f} bytes more", flush=True
    )


def report_learning(settings: dict, events: pd.DataFrame, items: pd.DataFrame) -> None:
    """`learn` of a frame with a row for each shown item, beside `learn` of as many events as it has lists."""
    random, earlier, later = np.random.default_rng(0), events[:-LISTS], events[-LISTS:]
    settings["events"] |= {"shown": {"role": "shown"}}
    model = streamrec.fit(settings, events=earlier.assign(role="sale"), items=items, quiet=True)
    shown = later.iloc[np.arange(LISTS).repeat(LENGTH)].assign(
        item=random.choice(earlier["item"], LISTS * LENGTH),
        basket=np.arange(LISTS).repeat(LENGTH),
        role="shown",
    )
    model.learn(shown[: 100 * LENGTH])  # which loads the kernels
    seconds = []
    for rows in (shown[100 * LENGTH :], later[100:].assign(role="sale")):
        start = time.process_time()
        model.learn(rows)
        seconds.append((time.process_time() - start) / (LISTS - 100))
    print(f"learn: {seconds[0] * 1e6:.1f} µs a list, against {seconds[1] * 1e6:.1f} µs an event", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help=f"of {PAGES:,} pages; 0 for none")
    rounds, log = parser.parse_args().rounds, logs.load("grocery")
    events = log.events.tail(EVENTS)
    with tempfile.TemporaryDirectory() as folder:
        report_learning(log.settings(Path(folder, "learning.store")), events, log.items)
        if not rounds:
            return
        settings = log.settings(Path(folder, "shop.store"), shelves={"home": {"n": LENGTH}})
        (config := Path(folder, "streamrec.toml")).write_text(tomli_w.dumps(settings))
        streamrec.fit(settings, events=events, items=log.items, quiet=True)
        users = events.user.sample(PAGES, random_state=0).tolist()
        for name, watch in (("serve --watch", True), ("serve", False)):
            plain, recorded = pages_a_second(config, users, rounds, watch)
            print(f"{name}: {plain:,.0f} pages a processor second, {recorded:,.0f} recorded", end="")
            print(f": {recorded / plain - 1:+.1%}", flush=True)
        report_bytes(Store(settings["store"]))


if __name__ == "__main__":
    main()
