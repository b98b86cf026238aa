"""Which of a run's events are learned in order, and which in each round. The cluster has no say in it."""

from itertools import pairwise
from typing import NamedTuple

from streamrec.features.users import SHARDS
from streamrec.settings import Settings

LEAST_EVENTS = 20_000_000  # of a run that gets lanes under "auto"; below, a task is short beside its setup
TASK_EVENTS = 1_000_000
_LEAST_ROUNDS = 4
# The first events give the lanes one network and one space of vectors to start from. The last ones let the
# weights settle on counters that have seen everyone. Each is a share of the run, up to a number of events.
_OPENING, _CLOSING = (0.05, 200_000), (0.1, 500_000)


class Plan(NamedTuple):
    """Positions among a run's events. Those before the first round and after the last are in order."""

    rounds: list[list[tuple[int, int]]]  # the pieces of each, which one task can hold

    @property
    def start(self) -> int:
        return self.rounds[0][0][0]

    @property
    def stop(self) -> int:
        return self.rounds[-1][-1][1]


def plan_lanes(settings: Settings, events: int) -> Plan | None:
    """The plan for a run of so many events, or None if all are to be learned in order.

    >>> from streamrec import examples
    >>> from streamrec.settings import read_settings
    >>> settings = read_settings(examples.settings("shop.store") | {"ranker": {"lanes": "auto"}})
    >>> plan = plan_lanes(settings, 10**8)
    >>> plan.start, len(plan.rounds), plan.stop
    (200000, 7, 99500000)
    """
    ranker = settings.ranker
    if ranker.lanes == "never" or ranker.preset == "paper":
        return None
    if events < (LEAST_EVENTS if ranker.lanes == "auto" else SHARDS):
        return None
    start, last = (max(min(int(events * share), most), 1) for share, most in (_OPENING, _CLOSING))
    rounds = _cut(start, events - last, SHARDS * TASK_EVENTS, _LEAST_ROUNDS)
    return Plan([_cut(first, stop, TASK_EVENTS) for first, stop in rounds])


def _cut(start: int, stop: int, longest: int, fewest: int = 1) -> list[tuple[int, int]]:
    count = max(-((start - stop) // longest), fewest)
    return list(pairwise(start + (stop - start) * part // count for part in range(count + 1)))
