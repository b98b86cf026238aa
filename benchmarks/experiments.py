"""How often an experiment's intervals are wrong, by seeded simulation, and what recording costs `page`.

In the simulation users arrive daily, and those who buy do so a few days later. The result is looked at every
day, through the functions that `streamrec experiment` uses.
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import tomli_w

import streamrec
from benchmarks import logs
from streamrec.pipelines.experiments import inference
from streamrec.storage.recorder import FLUSH_SECONDS, flush_all

MEAN_DELAY_DAYS, MEAN_LINES, MEAN_LISTS = 3, 3, 2
FROM_SHELF = 0.2  # the share of lines that the shelf had shown
EVENTS = 100_000  # the latest of grocery
ARMS = {"a": {}, "b": {}}


class Shop(NamedTuple):
    """A simulated experiment. Each tuple has a value for each arm."""

    shares: tuple[float, ...]
    rates: tuple[float, ...]  # of users who will buy
    arrivals: Sequence[int] = (1000,) * 30  # new users a day
    tail: str = "lognormal 1"
    prices: tuple[float, ...] | None = None  # factors on the amounts


# What one line costs, with a mean of 1.
TAILS = {
    "lognormal 1": lambda random, size: random.lognormal(-0.5, 1, size),
    "lognormal 2": lambda random, size: random.lognormal(-2, 2, size),
    "Pareto 1.5": lambda random, size: (1 + random.pareto(1.5, size)) / 3,  # its variance is infinite
    "wholesale": lambda random, size: np.where(random.random(size) < 0.01, 100, 1) / 1.99,
}


def moments_of(shop: Shop, arm: int, random: np.random.Generator) -> np.ndarray:
    """An arm's moments at the end of each day. Buyers differ in their lines, and users in what they saw."""
    days = len(shop.arrivals)
    arrived = np.arange(days).repeat(random.binomial(shop.arrivals, shop.shares[arm]))
    people = np.zeros((len(arrived), len(inference.COLUMNS)))
    people[:, 0], people[:, 4] = 1, 10 * random.geometric(1 / MEAN_LISTS, len(arrived))
    buyers = np.flatnonzero(random.random(len(arrived)) < shop.rates[arm])
    bought = arrived[buyers] + random.geometric(1 / MEAN_DELAY_DAYS, len(buyers)) - 1
    lines = random.geometric(1 / MEAN_LINES, len(buyers))
    amounts = lines * TAILS[shop.tail](random, len(buyers)) * (shop.prices[arm] if shop.prices else 1)
    after = people[buyers]
    after[:, [1, 2, 3, 5]] = np.stack([lines > 0, lines, amounts, random.binomial(lines, FROM_SHELF)], 1)
    changes = _by_day(people, arrived, days) + _by_day(after, bought, days)
    return (changes - _by_day(people[buyers], bought, days)).cumsum(axis=0)


def _by_day(people: np.ndarray, day: np.ndarray, days: int) -> np.ndarray:
    order = np.argsort(day, kind="stable")
    groups = np.split(people[order], day[order].searchsorted(np.arange(1, days + 1)))[:days]
    return np.array([group.T @ group for group in groups])


def true_values(shop: Shop, arm: int) -> dict[str, np.ndarray]:
    """What each figure would be on each day in an arm of endless size."""
    days = np.arange(len(shop.arrivals))
    have_bought = np.convolve(shop.arrivals, 1 - (1 - 1 / MEAN_DELAY_DAYS) ** (days + 1))[: len(days)]
    conversion = shop.rates[arm] * have_bought / np.cumsum(shop.arrivals)
    purchases = conversion * MEAN_LINES
    amount = purchases * (shop.prices[arm] if shop.prices else 1)
    taken = purchases * FROM_SHELF / (10 * MEAN_LISTS)
    return {"conversion": conversion, "purchases": purchases, "amount": amount, "taken": taken}


class Simulation(NamedTuple):
    """Many runs of one experiment."""

    moments: np.ndarray  # (arms, runs, days, columns, columns)
    past: np.ndarray  # (runs, 1, columns, columns): the shop's orders in as long a time before each run

    def intervals(self, figure: str) -> tuple[np.ndarray, np.ndarray]:
        baseline, others = self.moments[0], self.moments[1:]
        return inference.difference(others, baseline, self.past, figure, len(others))


def simulate(shop: Shop, runs: int, seed: int = 0) -> Simulation:
    random = np.random.default_rng(seed)
    moments = [[moments_of(shop, arm, random) for _ in range(runs)] for arm in range(len(shop.shares))]
    past = [moments_of(shop._replace(shares=(1,)), 0, random)[-1:] for _ in range(runs)]
    return Simulation(np.array(moments), np.array(past))


def misses(shop: Shop, simulation: Simulation) -> dict[str, float]:
    """The share of runs in which some arm's interval missed the true difference on some day.

    "plain" is that of an ordinary 95% interval for the amount.
    """
    moments = simulation.moments
    found, truths = {}, [true_values(shop, arm) for arm in range(len(moments))]
    for figure in inference.FIGURES:
        low, high = simulation.intervals(figure)
        true_gap = np.array([truth[figure] - truths[0][figure] for truth in truths[1:]])[:, None]
        found[figure] = ((true_gap < low) | (high < true_gap)).any(axis=(0, 2)).mean()
        if figure == "amount":
            values = inference.value(moments, figure)
            variances = inference.squares(moments, figure) / inference.total(moments, "users") ** 2
            error = np.abs(values[1:] - values[0] - true_gap)
            is_outside = np.isfinite(low) & (error > 1.96 * np.sqrt(variances[1:] + variances[0]))
    return found | {"plain": is_outside.any(axis=(0, 2)).mean()}


def are_clear(simulation: Simulation, figure: str) -> np.ndarray:
    """Whether some arm clearly differs from the first, as (runs, days)."""
    low, high = simulation.intervals(figure)
    return ((low > 0) | (high < 0)).any(axis=0)


def errors(runs: int) -> None:
    print(f"Of {runs:,} experiments, those in which an interval missed the true difference on any day.")
    print('"advice" is those in which equal arms ever differed in buyers or money, as a switch needs.')
    print(f"{'':58}", *(f"{name:>10}" for name in (*inference.FIGURES, "plain", "advice")))
    halves, tenth, twentieth = (0.5, 0.5), (0.9, 0.1), (0.95, 0.05)
    shops = {
        f"{shares[0]:.0%}/{shares[1]:.0%}, 5% buy, {tail}": Shop(shares, (0.05, 0.05), tail=tail)
        for shares in (halves, tenth, twentieth)
        for tail in TAILS
    } | {
        "99%/1%, 5% buy, lognormal 2": Shop((0.99, 0.01), (0.05, 0.05), tail="lognormal 2"),
        "halves for 180 days": Shop(halves, (0.05, 0.05), (1000,) * 180),
        "95%/5%, 2% buy, 200 users a day for 90 days": Shop(twentieth, (0.02, 0.02), (200,) * 90),
        "three arms": Shop((0.5, 0.4, 0.1), (0.05,) * 3),
        "90%/10%, 60% buy, all 5,000 on the first day": Shop(tenth, (0.6, 0.6), (5000,) + (0,) * 29),
        "95%/5%, the small arm has three times the buyers": Shop(twentieth, (0.02, 0.06)),
        "95%/5%, the small arm has a third of the buyers": Shop(twentieth, (0.06, 0.02)),
        "90%/10%, lognormal 2, the small arm at twice the prices": Shop(
            tenth, (0.05, 0.05), tail="lognormal 2", prices=(1, 2)
        ),
        "halves, Pareto 1.5, one arm at a fifth of the prices": Shop(
            halves, (0.05, 0.05), tail="Pareto 1.5", prices=(1, 0.2)
        ),
        # In this one's first days, only the past orders show that there are wholesale ones.
        "halves, wholesale, one arm at a fifth of the prices": Shop(
            halves, (0.05, 0.05), tail="wholesale", prices=(1, 0.2)
        ),
    }
    for name, shop in shops.items():
        shares = list(misses(shop, simulation := simulate(shop, runs)).values())
        if len(set(shop.rates)) == 1 and not shop.prices:
            shares.append(
                (are_clear(simulation, "conversion") | are_clear(simulation, "amount")).any(axis=1).mean()
            )
        print(f"{name:58}", *(f"{share:10.1%}" for share in shares), flush=True)
    print("A lift of a fifth in buyers found within 30 days, looking daily")
    for rate, users in [(0.02, 90_000), (0.05, 36_000), (0.2, 7_500)]:
        simulation = simulate(Shop(halves, (rate, 1.2 * rate), (users // 30,) * 30), runs // 2)
        found = are_clear(simulation, "conversion").any(axis=1).mean()
        print(f"  {rate:.0%} buy, {users:,} users in halves: {found:.1%}", flush=True)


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
