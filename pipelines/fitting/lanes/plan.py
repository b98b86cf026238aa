"""Which of a run's events are learned in order, and which in each round. The cluster has no say in it."""

from itertools import pairwise
from math import ceil
from typing import NamedTuple

from streamrec.features.tables.pair_merging import Part
from streamrec.settings import Settings

LEAST_EVENTS = 20_000_000  # of a run that gets lanes under "auto"; below, a task is short beside its setup
PIECE_EVENTS = 1_000_000  # that one task deals
# A run gets more lanes while each keeps the least events in a round, then longer rounds, and then more.
_LANES = (8, 16, 32)
_LEAST_LANE_EVENTS, _MOST_LANE_EVENTS = 600_000, 4_000_000
_LEAST_ROUNDS = 4
_FORCED_LANES = 16  # the fewest under "always"
# The lanes of a smaller run are too short to settle the network, which then needs many rounds.
_SHORT_ROUNDS, _SHORTEST_ROUND = 16, 4000
_LANES_A_PART = 4
# The first events give the lanes one network and one space of vectors to start from. The last ones let the
# weights settle on counters that have seen everyone. Each is a share of the run, up to a number of events.
_OPENING, _CLOSING = (0.05, 200_000), (0.1, 500_000)


class LanePlan(NamedTuple):
    """Positions among a run's events. Those before the first round and after the last are in order."""

    lanes: int
    rounds: list[list[tuple[int, int]]]  # the pieces of each, which one task can hold

    @property
    def parts(self) -> list[Part]:
        """Those in which the counts of pairs are merged."""
        count = self.lanes // _LANES_A_PART
        return [(first, count) for first in range(count)]

    @property
    def start(self) -> int:
        return self.rounds[0][0][0]

    @property
    def stop(self) -> int:
        return self.rounds[-1][-1][1]


def plan_lanes(settings: Settings, events: int, lists: int = 0) -> LanePlan | None:
    """The plan for a run of so many events, or None if all are to be learned in order.

    The run's shown `lists` lie among its events, so its pieces and rounds have that many fewer events.

    >>> from streamrec import examples
    >>> from streamrec.settings import read_settings
    >>> plan = plan_lanes(read_settings(examples.settings("shop.store")), 10**8)
    >>> plan.start, plan.lanes, len(plan.rounds), plan.stop
    (200000, 32, 4, 99500000)
    """
    ranker = settings.ranker
    if ranker.lanes == "never" or ranker.preset == "paper":
        return None
    if events < (LEAST_EVENTS if ranker.lanes == "auto" else _FORCED_LANES):
        return None
    start, last = (max(min(int(events * share), most), 1) for share, most in (_OPENING, _CLOSING))
    fewest = _LANES[0] if ranker.lanes == "auto" else _FORCED_LANES
    lanes = max(
        [fewest, *(count for count in _LANES if count * _LEAST_ROUNDS * _LEAST_LANE_EVENTS <= events)]
    )
    short = min(events // _SHORTEST_ROUND, _SHORT_ROUNDS) if events < LEAST_EVENTS else 0
    longest_round, longest_piece = (
        max(rows * events // (events + lists), 1) for rows in (lanes * _MOST_LANE_EVENTS, PIECE_EVENTS)
    )
    rounds = _cut(start, events - last, longest_round, max(short, _LEAST_ROUNDS))
    return LanePlan(lanes, [_cut(first, stop, longest_piece) for first, stop in rounds])


def _cut(start: int, stop: int, longest: int, fewest: int = 1) -> list[tuple[int, int]]:
    count = max(ceil((stop - start) / longest), fewest)
    return list(pairwise(start + (stop - start) * part // count for part in range(count + 1)))
