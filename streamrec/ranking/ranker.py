"""The ranker: a deterministic fold over the log's records."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.features.arena import Arena
from streamrec.features.catalogue import Catalogue
from streamrec.features.families.covisits import SLOT, Followers
from streamrec.features.families.popularity import BASKETS_TAKEN, CLOCK, HEAD, KNOWN, TAKEN, Trends, no_trends
from streamrec.features.families.request import STAMP, Request, blank_request
from streamrec.features.histories import Histories, Shard
from streamrec.features.registry import grown
from streamrec.features.users import BASKETS, SHARDS
from streamrec.ranking.learning.baskets import Baskets, baskets_of
from streamrec.ranking.learning.fold import fold
from streamrec.ranking.learning.negatives import MORE_NEGATIVES, blank_contest
from streamrec.ranking.learning.updates import Gradients
from streamrec.ranking.model import Model, Weights, first_weights, recipe_of
from streamrec.ranking.scoring.candidates import OBVIOUS
from streamrec.ranking.scoring.layout import DENSE, INPUTS, PER_LEVEL
from streamrec.ranking.scoring.query import NO_ITEMS, NO_TOKENS, Query
from streamrec.ranking.scoring.score import BATCH
from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.settings import Settings

__all__ = ["RECIPE", "SHARDS", "Ranker"]

# Rises whenever the same log would give another ranker, so that older snapshots are learned anew.
RECIPE = 2

# A log whose baskets hold more items than this on average is one of purchases, not of clicks.
_CLICKS = 1.5


class Ranker:
    """Hashed weights, dense weights and history counters. One thread may use it at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = Catalogue(settings.items)
        self.histories = Histories(settings.users.numbers)
        self.next_sequence = 0
        self._recipe = recipe_of(settings.ranker, len(settings.items.attributes))
        self._weights = first_weights(settings.ranker)
        self._trends = no_trends()
        self._followers, self._follower_totals = Arena(), np.zeros((1, SLOT), np.float32)
        self._request = blank_request(0, 0, 0, 0, 0)
        self._contest = blank_contest(HEAD)
        self._codes = np.zeros(1 << 16, np.uint32) if self._recipe.paper else None
        self._gradients = Gradients(np.zeros(DENSE, np.float32), np.zeros(0, np.float32))
        self._take_in_items()

    @property
    def clock(self) -> int:
        """The latest basket's time, in microseconds since 1970."""
        return int(self._trends.marks[CLOCK])

    @property
    def user_count(self) -> int:
        """The users who have an event."""
        return sum(len(shard.active()) for shard in self.histories.shards)

    @property
    def item_count(self) -> int:
        return len(self.catalogue)

    @property
    def user_bytes(self) -> int:
        """The memory that the users' counters take."""
        return sum(shard.arena.tables.words.nbytes for shard in self.histories.shards)

    def user_ids(self) -> pa.Array:
        """The users who have an event, in the order of their ids."""
        ids = [shard.registry.array().take(shard.active()) for shard in self.histories.shards]
        return pa.concat_arrays(ids).cast(pa.string()).sort()

    def learn_items(self, profiles: pa.Table) -> None:
        """Learn item rows, in the form of `records.PROFILES`."""
        if len(profiles):
            self.catalogue.learn(profiles)
            self._trends.marks[KNOWN] = len(self.catalogue)
            self._take_in_items()

    def learn_users(self, profiles: pa.Table) -> None:
        """Learn user rows, in the form of `records.PROFILES`."""
        if len(profiles):
            self.histories.learn(profiles)

    def learn(self, block: pa.Table, sample: np.ndarray | None = None) -> Shortlists:
        """Learn a block, and give the shortlists of the baskets where `sample` is true."""
        found = [_NO_SHORTLIST]
        if len(block):
            baskets = baskets_of(block, self.catalogue, self.histories, self.settings.events.weights)
            self._take_in_items()
            done = 0
            for basket in np.flatnonzero(sample).tolist() if sample is not None else ():
                self._fold(baskets, done, basket)
                found.append(self._shortlist(baskets, done := basket))
            self._fold(baskets, done, len(baskets.user))
            self.next_sequence = block["sequence"][-1].as_py() + 1
        joined = Shortlists(*map(np.concatenate, zip(*found)))
        return joined._replace(bounds=np.cumsum(joined.bounds))

    def _fold(self, baskets: Baskets, first: int, last: int) -> None:
        if first == last:
            return
        sizes = np.diff(baskets.bounds[first : last + 1] + baskets.passed_bounds[first : last + 1])
        rows = int(sizes.max()) + MORE_NEGATIVES * self._recipe.negatives
        if rows > len(self._contest.items):
            self._contest = blank_contest(rows)
        scratch = (self._scratch(rows), self._contest, self._gradients, self._codes)
        while (first := fold(self.model, self.histories.places, *scratch, baskets, first, last)) < last:
            self.histories.reserve(int(baskets.user[first]))
            self._followers.reserve()
            self._take_in_items()

    def _shortlist(self, baskets: Baskets, basket: int) -> Shortlists:
        time = int(baskets.time[basket])
        occasion = baskets.occasion[baskets.occasion_bounds[basket] : baskets.occasion_bounds[basket + 1]]
        query = self.query(int(baskets.user[basket]), time, occasion=occasion)
        items, users, user = query.shortlist.items, query.users, query.user
        wanted = np.unique(baskets.item[baskets.bounds[basket] : baskets.bounds[basket + 1]])
        counts = np.array([users.totals[user, BASKETS], len(wanted), (~query.seen(wanted)).sum()], np.int32)
        return Shortlists(
            baskets.sequence[basket : basket + 1],
            baskets.time[basket : basket + 1],
            users.hashes[user : user + 1],
            history=counts[:1],
            wanted=counts[1:2],
            wanted_new=counts[2:],
            bounds=np.array([len(items)]),
            item=items,
            seen=query.seen(items),
            taken=wanted[np.searchsorted(wanted, items) % len(wanted)] == items,
            features=query.features(items)[1],
        )

    def query(
        self,
        user: int,
        time: int,
        context: np.ndarray = NO_ITEMS,
        occasion: np.ndarray = NO_TOKENS,
        seeds: int = OBVIOUS,
    ) -> Query:
        """Begin a request by a user's number, or -1. It may have `seeds` obvious candidates.

        In a log of clicks, the context items count as the user's latest clicks. In a log of purchases,
        they are a cart.
        """
        marks, (shard, row) = self._trends.marks, self.histories.shard_of(user)
        users = shard.users
        if len(context) and marks[TAKEN] < _CLICKS * marks[BASKETS_TAKEN]:
            users, row = self.histories.supposing(user, self.model.items, context, time), 0
        return Query(self.model, users, self._scratch(), row, time, context, occasion, seeds)

    def _take_in_items(self) -> None:
        """Extend the arrays that have a row for each item, and gather them for the kernels."""
        count = len(self.catalogue)
        self._trends = self._trends._replace(counts=grown(self._trends.counts, count))
        self._follower_totals = grown(self._follower_totals, count)
        self._followers.extend(count)
        followers = Followers(self._followers.tables, self._follower_totals)
        self.model = Model(self._recipe, self._weights, self.catalogue.items, self._trends, followers)

    def _scratch(self, rows: int = BATCH) -> Request:
        request, items, values = self._request, len(self.catalogue), self.catalogue.values.count
        small = (
            len(request.item_place) < items or len(request.value_place) < values or len(request.inputs) < rows
        )
        if small or request.state[STAMP] > 1 << 30:
            self._request = blank_request(2 * items, 2 * values, max(rows, BATCH), INPUTS, PER_LEVEL)
            self._gradients = self._gradients._replace(values=np.zeros(2 * values, np.float32))
        return self._request

    def forget(self, user_ids: Collection[str]) -> None:
        """Drop users' ids, attributes and counters. What the shared weights learned from them remains."""
        self.histories.forget(user_ids)

    def shared_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """All but the users, as arrays and JSON. The arrays are views: write them before learning on."""
        count = len(self.catalogue)
        trends = self._trends._replace(counts=self._trends.counts[:count])
        arrays = {
            **self.catalogue.state(),
            **self._followers.state("followers", np.arange(count)),
            "follower_totals": self._follower_totals[:count],
            **{f"weights_{name}": array for name, array in self._weights._asdict().items()},
            **{f"trends_{name}": array for name, array in trends._asdict().items()},
        }
        return arrays, {"recipe": RECIPE, "next_sequence": self.next_sequence}

    def shard_state(self, shard: int) -> dict[str, np.ndarray]:
        """The users of one of the `SHARDS` shards."""
        return self.histories.shards[shard].state()

    def changed_shards(self) -> list[int]:
        """The shards that changed since the ranker was made or restored."""
        return [number for number, shard in enumerate(self.histories.shards) if shard.changed]

    @classmethod
    def restore(
        cls,
        settings: Settings,
        arrays: Mapping[str, np.ndarray],
        meta: Mapping[str, Any],
        shards: Iterable[Mapping[str, np.ndarray]],
    ) -> "Ranker":
        """The ranker that gave these states."""
        ranker = cls(settings)
        ranker.next_sequence = meta["next_sequence"]
        ranker.catalogue.restore(arrays)
        ranker._followers.restore("followers", arrays)
        ranker._follower_totals = arrays["follower_totals"].copy()
        ranker._weights = Weights(*(arrays[f"weights_{name}"].copy() for name in Weights._fields))
        ranker._trends = Trends(*(arrays[f"trends_{name}"].copy() for name in Trends._fields))
        ranker._take_in_items()
        ranker.histories = Histories(settings.users.numbers, [Shard(shard) for shard in shards])
        return ranker


_NO_SHORTLIST = Shortlists._make(
    np.zeros(0, kind) for kind in ("i8", "i8", "u8", "i4", "i4", "i4", "i8", "i4", bool, bool, "f4")
)._replace(bounds=np.zeros(1, np.int64), features=np.zeros((0, len(FEATURES)), np.float32))
