"""How often an experiment's verdict is wrong, by seeded simulation, and what recording costs `page`.

In the simulation users arrive daily, and those who buy do so a few days later. The result is looked at every
day, through the functions that `streamrec experiment` uses.
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import tomli_w

import streamrec
from benchmarks import logs
from streamrec.pipelines.experiments import inference
from streamrec.storage.recorder import FLUSH_SECONDS, flush_all

MEAN_DELAY_DAYS = 3
EVENTS = 100_000  # the latest of grocery
ARMS = {"a": {}, "b": {}}


def simulate(
    rates: tuple[float, ...], shares: tuple[float, ...], arrivals: np.ndarray, runs: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Each later arm's outcome as (arms - 1, runs, days): streamrec's, and a plain 95% interval's."""
    random, days = np.random.default_rng(seed), len(arrivals)
    new = np.moveaxis(random.multinomial(np.tile(arrivals, (runs, 1)), shares), -1, 0)
    will_buy = random.binomial(new, np.reshape(rates, (-1, 1, 1)))
    waiting, bought = np.zeros((2, len(rates), runs), int)
    widened, plain = np.zeros((2, len(rates) - 1, runs, days), int)
    for day in range(days):
        waiting += will_buy[..., day]
        today = random.binomial(waiting, 1 / MEAN_DELAY_DAYS)
        waiting, bought = waiting - today, bought + today
        users, buyers = new[..., : day + 1].sum(axis=-1), bought[1:] + bought[0]
        # Only a gap of over one and a half standard errors can be called, so the others need no draws.
        rate = (bought + 1) / (users + 2)
        variance = rate * (1 - rate) / (users + 3)
        close = np.any((rate[1:] - rate[0]) ** 2 > 1.5**2 * (variance[1:] + variance[0]), axis=0)
        draws = inference.conversion_draws(bought[:, close], users[:, close], random)
        gaps, buyers = draws[1:] - draws[0], buyers[:, close]
        widened[:, close, day] = inference.side(*inference.interval(gaps, buyers, len(gaps)), buyers)
        plain[:, close, day] = inference.side(*np.quantile(gaps, [0.025, 0.975], axis=-1), buyers)
    return widened, plain


def errors(runs: int) -> None:
    print(f"Equal arms called unequal on any day, in {runs:,} experiments: streamrec, and a plain interval")
    for name, rate, shares, arrivals in [
        ("halves, 5% buy, 1,000 users a day, 30 days", 0.05, (0.5, 0.5), np.full(30, 1000)),
        ("the same for 180 days", 0.05, (0.5, 0.5), np.full(180, 1000)),
        ("a tenth held out, 2% buy, 200 a day, 90 days", 0.02, (0.9, 0.1), np.full(90, 200)),
        ("three arms, 5% buy, 1,000 a day, 30 days", 0.05, (0.5, 0.4, 0.1), np.full(30, 1000)),
        ("halves, 60% buy, all 5,000 on day 1 of 30", 0.6, (0.5, 0.5), np.eye(30, dtype=int)[0] * 5000),
    ]:
        outcomes = simulate((rate,) * len(shares), shares, arrivals, runs)
        print(f"  {name:48}", *(f"{each.any(axis=(0, 2)).mean():6.1%}" for each in outcomes), flush=True)
    print("A lift of a fifth found within 30 days, looking daily")
    for rate, users in [(0.02, 90_000), (0.05, 36_000), (0.2, 7_500)]:
        found, _ = simulate((rate, 1.2 * rate), (0.5, 0.5), np.full(30, users // 30), runs // 2)
        print(
            f"  {rate:.0%} buy, {users:,} users in halves: {(found[0] > 0).any(axis=1).mean():.1%}",
            flush=True,
        )


def cost(log: logs.Log, folder: Path, rounds: int) -> None:
    """Rounds take turns, on two like shelves of which one has an experiment. Each round's writing counts."""
    from benchmarks.serving import CALLERS, post_each, server

    shelves = {"plain": {}, "tested": {}}
    experiments = {"test": {"shelf": "tested", "arms": ARMS}}
    settings = log.settings(folder / "shop.store", shelves=shelves, experiments=experiments)
    (folder / "streamrec.toml").write_text(tomli_w.dumps(settings))
    events = log.events.tail(EVENTS)
    model = streamrec.fit(settings, events=events, items=log.items, quiet=True)
    users = events.user.sample(2048, random_state=0).tolist()

    def library(shelf: str) -> None:
        for user in users:
            model.page(user, [shelf])
        flush_all()

    async def http(shelf: str) -> None:
        posts = [("page", {"user": user, "shelves": [shelf]}) for user in users]
        await asyncio.gather(*(post_each(port, posts[caller::CALLERS]) for caller in range(CALLERS)))
        await asyncio.sleep(1.2 * FLUSH_SECONDS)  # until the service has written

    def used() -> float:
        """Processor seconds, with those of the server and its worker. Other load disturbs them little."""
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)

    children: list[psutil.Process] = []
    with ExitStack() as running:
        for name, ask in {"library": library, "HTTP": lambda shelf: asyncio.run(http(shelf))}.items():
            if name == "HTTP":
                port = running.enter_context(server(folder / "streamrec.toml", 1))
                children = psutil.Process().children(recursive=True)
            seconds = np.zeros((rounds + 1, 2))  # the first round warms up
            for turn, side in np.ndindex(seconds.shape):
                start, side = used(), (side + turn) % 2
                ask(list(shelves)[side])
                seconds[turn, side] = used() - start
            plain, tested = len(users) * rounds / seconds[1:].sum(axis=0)
            print(f"{name}: {plain:,.0f} pages a processor second, {tested:,.0f} in an experiment", end="")
            print(f": {tested / plain - 1:+.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulated experiments; 0 for none")
    parser.add_argument("--rounds", type=int, default=4, help="of 2,048 pages; 0 for none")
    options = parser.parse_args()
    if options.runs:
        errors(options.runs)
    if options.rounds:
        with tempfile.TemporaryDirectory() as folder:
            cost(logs.load("grocery"), Path(folder), options.rounds)


if __name__ == "__main__":
    main()
