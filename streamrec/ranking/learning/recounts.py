"""A block's baskets, and among them those that count a user again whose lines have changed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streamrec.features.catalogue import Catalogue
from streamrec.features.event_types import EventTypes
from streamrec.features.families.counting import Basket
from streamrec.features.families.words import Vocabulary
from streamrec.features.histories import Histories
from streamrec.features.lines import LINE
from streamrec.features.users import Users
from streamrec.ranking.learning.baskets import CLEAR, RECOUNT, Baskets
from streamrec.ranking.learning.ledger import LineLedger, Recount
from streamrec.ranking.learning.numbering import baskets_of, names_items, visitors_of
from streamrec.records import CORRECTION
from streamrec.rows.lines import lines_of
from streamrec.settings import Settings

_MOST_RECOUNTED = 1 << 20  # lines that wait to be counted at one time, which bounds their memory
_EACH_BASKET = ("sequence", "row", "kind", "user", "visitor", "grade", "time", "is_served")
_EACH_EVENT = ("item", "variant", "type", "weight")


def keeps_lines(settings: Settings) -> bool:
    """Whether users keep their lines. In any other log nothing can leave a user."""
    events = settings.events
    return bool(events.has_orders or events.id or events.visitor or settings.items.parent)


class Recounts:
    """What a ranker needs to keep its users' counters equal to what their lines say."""

    def __init__(
        self, settings: Settings, catalogue: Catalogue, vocabulary: Vocabulary, types: EventTypes
    ) -> None:
        self._names, self._catalogue, self._vocabulary, self._types = (
            settings.events,
            catalogue,
            vocabulary,
            types,
        )
        self._keeps_lines = keeps_lines(settings)

    def _ledger(self, histories: Histories) -> LineLedger:
        return LineLedger(histories, self._catalogue, self._types, self._names)

    def runs_of(self, block: pa.Table, histories: Histories) -> Iterator[Baskets]:
        """A block that is not empty, as runs of baskets. Learn each before asking for the next."""
        baskets = baskets_of(block, self._catalogue, histories, self._types)
        if not self._keeps_lines:  # a correction can only give a guest's line to an account
            baskets.kind[(baskets.kind == CORRECTION) & (baskets.user >= 0)] = RECOUNT
            yield baskets
            return
        lines = lines_of(block, self._names)
        lines["item"] = np.where(names_items(lines["kind"]), baskets.variant, lines["item"])
        lines["type"] = baskets.type
        visitors = visitors_of(block, histories)
        baskets.visitor[:] = np.maximum.reduceat(visitors, baskets.row)
        done, waiting, size = 0, [], 0
        for recount in self._ledger(histories).follow(lines, baskets.row, baskets.user, visitors):
            waiting.append(recount)
            size += len(recount.lines)
            if size > _MOST_RECOUNTED:
                stop = int(baskets.row.searchsorted(recount.row))
                yield self._with_recounts(baskets, done, stop, waiting)
                done, waiting, size = stop, [], 0
        if waiting or 0 < done < len(baskets.user):
            yield self._with_recounts(baskets, done, len(baskets.user), waiting)
        elif not done:
            yield baskets

    def _with_recounts(self, baskets: Baskets, start: int, stop: int, recounts: Sequence[Recount]) -> Baskets:
        """The baskets from `start` to before `stop`, with the recounts in their places."""
        added, sizes = self._as_baskets(recounts)
        places = baskets.row[start:stop].searchsorted(added["row"])
        bounds = baskets.bounds[start : stop + 1]
        columns = {
            name: np.insert(getattr(baskets, name)[start:stop], places, added[name]) for name in _EACH_BASKET
        }
        events, event_places = slice(bounds[0], bounds[-1]), (bounds[places] - bounds[0]).repeat(sizes)
        for name in _EACH_EVENT:
            columns[name] = np.insert(getattr(baskets, name)[events], event_places, added[name])
        columns["bounds"] = np.append(0, np.insert(np.diff(bounds), places, sizes).cumsum())
        for name in ("occasion_bounds", "passed_bounds"):  # a recount has none of either
            runs = getattr(baskets, name)[start : stop + 1]
            columns[name] = np.insert(runs, places, runs[places])
        return baskets._replace(**columns)

    def _as_baskets(self, recounts: Sequence[Recount]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The columns of the baskets that make up some recounts, and the size of each basket."""
        nothing = np.zeros(0, LINE)
        lines = np.concatenate([nothing, *(recount.lines for recount in recounts)])
        starts = self._starts(lines, np.concatenate([np.zeros(0, bool), *(each.first for each in recounts)]))
        lengths = np.array([len(recount.lines) for recount in recounts], int)
        # Each recount begins with a CLEAR, which is a basket without events.
        clears = starts.searchsorted(lengths.cumsum() - lengths)
        counts = np.diff(clears, append=len(starts)) + 1
        columns = {
            name: np.array([getattr(recount, name) for recount in recounts], np.int64).repeat(counts)
            for name in ("row", "user", "visitor")
        }
        columns |= {
            "sequence": np.full(counts.sum(), -1),
            "kind": np.insert(np.full(len(starts), RECOUNT), clears, CLEAR),
            "grade": np.insert(self._types.grades[lines["type"][starts]], clears, 0),
            "time": np.insert(lines["time"][starts], clears, 0),
            "is_served": np.zeros(counts.sum(), bool),
            "item": self._catalogue.variants.product[lines["item"]],
            "variant": lines["item"],
            "type": lines["type"],
            "weight": self._types.weights[lines["type"]],
        }
        return columns, np.insert(np.diff(starts, append=len(lines)), clears, 0)

    def _starts(self, lines: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Where the baskets of some lines start, once each is cut where its grade changes."""
        grades = self._types.grades[lines["type"]]
        return np.flatnonzero(first | (np.diff(grades, prepend=grades[:1]) != 0))

    def regrouped(self, histories: Histories, user: int) -> Users | None:
        """A user counted again, if an item of theirs has changed its product since their last basket."""
        if not self._catalogue.variants.regroupings or not (ledger := self._ledger(histories)).is_regrouped(
            user
        ):
            return None
        lines, first = ledger.standing_lines(user)
        bounds = [*self._starts(lines, first).tolist(), len(lines)]
        baskets = (self._basket(lines[start:stop]) for start, stop in pairwise(bounds))
        return histories.recounted(user, self._catalogue.items, self._vocabulary.words, baskets)

    def _basket(self, lines: np.ndarray) -> Basket:
        products = self._catalogue.variants.product[lines["item"]].tolist()
        latest = list({product: row for row, product in enumerate(products)}.values())
        items, codes = lines["item"][latest], lines["type"][latest].astype(np.int32)
        grade, time = int(self._types.grades[codes[0]]), int(lines["time"][0])
        return Basket(self._catalogue.variants.product[items], items, codes, grade, time, False)
