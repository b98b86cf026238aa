"""The ranker: it owns all that is learned from the log. The same log always gives the same bits."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import is_
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from streamrec.features.catalogue import Catalogue
from streamrec.features.clock import forget_witnesses, new_clock
from streamrec.features.event_types import EventTypes
from streamrec.features.families.counting import Basket
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.new_items import launch
from streamrec.features.families.popularity import new_trends
from streamrec.features.families.traits import TRAITS
from streamrec.features.families.visit import NEXT_GOAL, NO_DRAW, NO_EXAMPLE, REST_OF_CART
from streamrec.features.families.words import Vocabulary
from streamrec.features.histories import Histories
from streamrec.features.influence import new_usual_activity
from streamrec.features.items import UNDATED
from streamrec.features.shards import Shard
from streamrec.features.tables.arena import lengths_key
from streamrec.features.tables.item_vectors import new_vectors, restored_vectors
from streamrec.features.tables.pair_counts import PairCounts
from streamrec.features.tables.registry import grown
from streamrec.features.users import LATEST, SHARDS, STEPS, Shards, Users
from streamrec.ranking.growth import grown_weights, next_growth
from streamrec.ranking.layout import INPUT_NAMES, STORED_COLUMNS
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.recounts import Recounts
from streamrec.ranking.learning.trainer import Trainer, most_rows
from streamrec.ranking.model import LearningProgress, Model, has_carts
from streamrec.ranking.presets import recipe_and_weights
from streamrec.ranking.scoring.dense import Visit
from streamrec.ranking.scoring.query import NO_ITEMS, NO_TOKENS, Query
from streamrec.ranking.workspace import ThreadWorkspaces, Workspace
from streamrec.records import EVENT, basket_bounds
from streamrec.settings import Settings

__all__ = ["RECIPE", "SHARDS", "Ranker"]

# A snapshot with another recipe is learned anew. The recipe follows from the declared inputs and counters.
# Raise the revision whenever anything else makes the same log give another ranker, or another snapshot.
_REVISION = 9
RECIPE = crc32(str((_REVISION, INPUT_NAMES, [row.widths for row in STORED_COLUMNS])).encode())

# The parts of the model that are stored as they are, each with those of its arrays that have a row for each
# item. The other parts have an owner, such as the catalogue, which grows and stores them.
_PLAIN_PARTS: dict[str, tuple[str, ...]] = {
    "weights": (),
    "trends": ("counts",),
    "clock": (),
    "usual_activity": (),
    "progress": (),
}


class Ranker:
    """Hashed weights, dense weights and history counters. Threads may share it while none learns."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.types = EventTypes(settings.events)
        self.catalogue = Catalogue(settings.items)
        self.vocabulary = Vocabulary()
        self.histories = Histories(settings.users.numbers)
        self._recounts = Recounts(settings, self.catalogue, self.vocabulary, self.types)
        if settings.items.parent:
            self.histories.regrouped = self._recounts.regrouped
        self.pairs = {"covisits": PairCounts(), "value_pairs": PairCounts(), "traits": PairCounts(TRAITS)}
        self.next_sequence = 0
        self.threads = 2  # a long block is learned in 1 thread or 2, with the same bits
        self.may_grow = True  # its hashed weights. Those of a lane must stay as many as the others'
        recipe, weights = recipe_and_weights(settings)
        self.model = Model(
            recipe=recipe,
            weights=weights,
            vectors=new_vectors(),
            trends=new_trends(),
            clock=new_clock(),
            usual_activity=new_usual_activity(),
            progress=LearningProgress(),
            **self._owned_parts(),
        )
        self._workspaces = ThreadWorkspaces()
        self._trainer: Trainer | None = None
        self.take_in_items()

    @property
    def clock(self) -> int:
        """The latest event's time in microseconds since 1970, unless other users' lie far before it."""
        return self.model.clock.present

    def now(self, user: int) -> int:
        """The time of a request that names none: the log's clock, or the user's latest event if later."""
        if user < 0 or not (totals := self.histories.totals(user))[STEPS]:
            return self.clock
        return max(self.clock, int(totals[LATEST]))

    @property
    def user_count(self) -> int:
        """The users who have an event."""
        return sum(shard.count for shard in self.histories.shards)

    @property
    def item_count(self) -> int:
        """The items, less those that nothing but dismissals has named."""
        return len(self.catalogue) - int(np.count_nonzero(self.catalogue.variants.only_dismissed))

    @property
    def users_in_memory(self) -> int:
        """The users who changed since a snapshot was opened. The others stay on disk."""
        return sum(shard.registry.count for shard in self.histories.shards)

    @property
    def bytes_of_users(self) -> int:
        """The memory that those users take."""
        return sum(shard.nbytes for shard in self.histories.shards)

    def user_ids(self) -> pa.Array:
        """The users who have an event, in the order of their ids."""
        ids = [self.histories.public_ids(shard.ids()) for shard in self.histories.shards]
        return pa.concat_arrays(ids).cast(pa.string()).sort()

    def learn_items(self, profiles: pa.Table) -> None:
        """Learn item rows, in the form of `records.PROFILES`."""
        if len(profiles):
            was_on_sale = self.catalogue.items.available[: len(self.catalogue)].copy()
            self.catalogue.learn(profiles, self.clock if self.next_sequence else UNDATED)
            self.model.trends.item_count = len(self.catalogue)
            self.grow_weights(0, len(self.catalogue))
            self.take_in_items()
            if self.settings.items.name or self.settings.items.text:
                changed = self.catalogue.changes[-1]
                changed = changed[self.catalogue.variants.product[changed] == changed]
                self.vocabulary.learn(changed, self.catalogue.texts(changed))
                self.take_in_items()
            if self.next_sequence:
                has_come = self.model.items.available[: len(self.catalogue)].copy()
                has_come[: len(was_on_sale)] &= ~was_on_sale
                launch(self.model.trends, self.model.items, self.model.words, np.flatnonzero(has_come))

    def learn_users(self, profiles: pa.Table) -> None:
        """Learn user rows, in the form of `records.PROFILES`."""
        if len(profiles):
            self.histories.learn(profiles)

    def learn(self, block: pa.Table) -> None:
        """Learn a block of events."""
        for _ in self.learn_with_pauses(block, None):
            pass

    def learn_with_pauses(self, block: pa.Table, sample: np.ndarray | None) -> Iterator[tuple[Baskets, int]]:
        """Learn a block, and yield each goal basket where `sample` is true just before it is learned."""
        if not len(block):
            return
        for baskets in self._recounts.runs_of(block, self.histories):
            self.take_in_items()
            done = 0
            if sample is not None:
                for basket in _sampled(block, baskets, sample):
                    self._train(baskets, done, basket)
                    done = basket
                    yield baskets, basket
            self._train(baskets, done, len(baskets.user))
            self.next_sequence = max(self.next_sequence, int(block["sequence"].to_numpy().max()) + 1)

    def grow_weights(self, events: int, items: int = 0) -> None:
        """Have the hashed weights for a log of so many events, and a catalogue of so many items."""
        weights = grown_weights(self.model.recipe, self.model.weights, events, items)
        if weights is not self.model.weights:
            self.model = self.model._replace(weights=weights)

    def _train(self, baskets: Baskets, first: int, last: int) -> None:
        while self.may_grow:
            is_due = baskets.sequence[first:last] >= next_growth(self.model.recipe, self.model.weights)
            if not is_due.any():
                break
            due = first + int(is_due.argmax())
            self._train_as_it_is(baskets, first, due)
            self.grow_weights(int(baskets.sequence[due]))
            first = due
        self._train_as_it_is(baskets, first, last)

    def _train_as_it_is(self, baskets: Baskets, first: int, last: int) -> None:
        if first < last:
            sizes = (
                len(self.catalogue),
                self.catalogue.values.count,
                most_rows(self.model.recipe, baskets, first, last),
            )
            if self._trainer is None or not self._trainer.has_room(*sizes):
                self._trainer = Trainer(self.model.recipe, *sizes)
            shards = self.histories.in_memory()
            self._trainer.run(self.model, shards, self._make_room, baskets, first, last, self.threads)

    def _make_room(self, user: int) -> tuple[Model, Shards]:
        self.histories.reserve(user)
        for counts in self.pairs.values():
            counts.arena.reserve()
        self.take_in_items()
        return self.model, self.histories.in_memory()

    @property
    def has_carts(self) -> bool:
        """Whether context items are a cart, as in a log of purchases. If not, they are the latest clicks."""
        return self.model.recipe.uses_carts and has_carts(self.model.progress)

    def query(
        self, user: int, time: int, context: np.ndarray = NO_ITEMS, occasion: np.ndarray = NO_TOKENS
    ) -> Query:
        """Prepare to score items for a visit by a user's number, or -1."""
        users, visit = self.visit(user, time, context, occasion)
        return Query(self.model, users, self.workspace(), visit)

    def visit(self, user: int, time: int, context: np.ndarray, occasion: np.ndarray) -> tuple[Users, Visit]:
        """A visit as kernels take it, and the users among whom it has its row."""
        users, row = self.histories.users_of(user)
        task = REST_OF_CART if len(context) and self.has_carts else NEXT_GOAL
        if len(context) and task == NEXT_GOAL:
            code = np.array([self.types.lightest], np.int32)
            grade = int(self.types.grades[code[0]])
            clicks = (Basket(item, item, code, grade, time, False) for item in context.reshape(-1, 1))
            users, row = self.histories.supposing(user, self.model.items, self.model.words, clicks), 0
        return users, Visit(row, time, task, context, occasion, NO_EXAMPLE, True, NO_DRAW)

    def take_in_items(self) -> None:
        """Extend the arrays that have a row for each item. `model` is replaced only if an array moved."""
        count = len(self.catalogue)
        self.pairs["covisits"].extend(count)
        self.pairs["value_pairs"].extend(self.catalogue.values.count)
        self.vocabulary.arena.extend(count)
        moved = {}
        for name, part in self._owned_parts().items():
            if not all(map(is_, part, getattr(self.model, name))):
                moved[name] = part
        if (vectors := self.model.vectors.with_room(max(count, 1))) is not self.model.vectors:
            moved["vectors"] = vectors
        for name, by_item in _PLAIN_PARTS.items():
            part = getattr(self.model, name)
            for field in by_item:
                array = getattr(part, field)
                if len(array) < max(count, 1):
                    part = part._replace(**{field: grown(array, max(count, 1))})
                    moved[name] = part
        if moved:
            self.model = self.model._replace(**moved)

    def _owned_parts(self) -> dict[str, Any]:
        pairs = {name: counts.pairs for name, counts in self.pairs.items()}
        return {"items": self.catalogue.items, "words": self.vocabulary.words, **pairs}

    def workspace(self) -> Workspace:
        """The calling thread's own scratch space, with room for the whole catalogue."""
        return self._workspaces.get(len(self.catalogue), self.catalogue.values.count)

    def forget(self, hashes: Collection[int]) -> None:
        """Drop the ids, attributes and counters of the users whose ids have these hashes.

        What the shared weights learned from them remains.
        """
        self.histories.forget(hashes)
        forget_witnesses(self.model.clock, np.fromiter(hashes, np.uint64))

    def shared_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """All but the users, as arrays and JSON. The arrays are views: write them before learning on."""
        count = len(self.catalogue)
        arrays = self.catalogue.state() | self.vocabulary.state(count) | self.model.vectors.state(count)
        for name, counts in self.pairs.items():
            arrays |= counts.state(name)
        for name, by_item in _PLAIN_PARTS.items():
            for field, array in getattr(self.model, name)._asdict().items():
                arrays[f"{name}_{field}"] = array[:count] if field in by_item else array
        return arrays, {"recipe": RECIPE, "next_sequence": self.next_sequence}

    def table_lengths(self) -> dict[str, str]:
        """The keys in `shared_state` of the arrays that hold tables end to end, and of their lengths."""
        return {name: lengths_key(name) for name in (*self.pairs, Vocabulary.TABLES, Catalogue.TABLES)}

    def shard_state(self, shard: int) -> dict[str, np.ndarray]:
        """The users of one of the `SHARDS` shards."""
        return self.histories.shards[shard].state()

    @classmethod
    def restore(
        cls,
        settings: Settings,
        arrays: Mapping[str, np.ndarray],
        meta: Mapping[str, Any],
        shards: Iterable[Shard | Mapping[str, np.ndarray]],
    ) -> "Ranker":
        """The ranker that gave these states. It keeps the shared arrays, and changes them as it learns."""
        ranker = cls(settings)
        ranker.next_sequence = meta["next_sequence"]
        ranker.catalogue.restore(arrays)
        ranker.vocabulary.restore(arrays)
        for name, counts in ranker.pairs.items():
            counts.restore(name, arrays)
        stored: dict[str, Any] = {"vectors": restored_vectors(arrays)}
        for name in _PLAIN_PARTS:
            blank = getattr(ranker.model, name)
            stored[name] = blank._make(arrays[f"{name}_{field}"] for field in blank._fields)
        ranker.model = ranker.model._replace(**stored)
        ranker.take_in_items()
        ranker.histories.shards = [shard if isinstance(shard, Shard) else Shard(shard) for shard in shards]
        return ranker


def _sampled(block: pa.Table, baskets: Baskets, sample: np.ndarray) -> list[int]:
    """The first goal events of each sampled basket of the log, unless they are a nameless guest's."""
    owners = np.searchsorted(basket_bounds(block), baskets.row, "right") - 1
    chosen = np.flatnonzero((baskets.kind == EVENT) & (baskets.grade == GOAL) & (baskets.user >= 0))
    chosen = chosen[sample[owners[chosen]]]
    return chosen[np.diff(owners[chosen], prepend=-1) > 0].tolist()
