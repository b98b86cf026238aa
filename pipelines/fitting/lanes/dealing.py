"""Dealing a piece of the log out: each user's rows to their lane, and the items' to the catalogue."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_texts
from streamrec.features.logins import NOBODY
from streamrec.pipelines.fitting.lanes.logins import lanes_of
from streamrec.ranking.learning.numbering import adds_items, names_items, number_items
from streamrec.ranking.learning.recounts import keeps_lines
from streamrec.ranking.ranker import Ranker
from streamrec.records import kinds_of, with_columns
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Kind
from streamrec.storage.log import records_between
from streamrec.storage.store import Scratch

LaneSpill = tuple[Kind, Scratch, str]
_SLICE_ROWS = 1 << 16
_UNLEARNED = ["bad_outcome", "source", "updated"]
_ONLY_IN_LINES = ["basket", "event_id", "order", "amount", "item"]  # the fold needs only the items' hashes


class Dealt(NamedTuple):
    """A piece's spills, in the order of learning."""

    scratch: Scratch  # a folder of its own
    lanes: list[list[LaneSpill]]
    catalogue: list[tuple[Kind, str]]  # item rows, or what `_items_named` gave


def deal(
    scratch: Scratch, settings: Settings, commit: Commit, piece: tuple[int, int], count: int, moved: str = ""
) -> Dealt:
    """Spill the records between two positions for `count` lanes. `moved` is what `find_moves` gave."""
    moves = scratch.read(moved) if moved else None
    scratch = Scratch(scratch.store, f"{scratch.folder}/{piece[0]}-{piece[1]}")
    dealt = Dealt(scratch, [[] for _ in range(count)], [])
    for kind, run in groupby(records_between(scratch.store, commit, *piece), lambda record: record[0]):
        tables = [table for _, table in run]
        if kind == "items":
            dealt.catalogue.extend((kind, key) for key in scratch.write_all(tables))
            continue
        table = pa.concat_tables(tables, promote_options="default")
        if kind == "block":
            dealt.catalogue.append((kind, scratch.write(_items_named(table, settings))))
            unused = _UNLEARNED if keeps_lines(settings) else [*_UNLEARNED, *_ONLY_IN_LINES]
            table = with_columns(table, **{name: pa.nulls(len(table), table[name].type) for name in unused})
        lanes = lanes_of(_owners(table) if kind == "block" else hash_texts(table["id"]), count, moves)
        table, sizes = table.take(np.argsort(lanes, kind="stable")), np.bincount(lanes)
        own = np.flatnonzero(sizes).tolist()
        shares = [table.slice(sizes[:lane].sum(), sizes[lane]) for lane in own]
        for lane, key in zip(own, scratch.write_all(shares)):
            dealt.lanes[lane].append((kind, scratch, key))
    return dealt


def _owners(block: pa.Table) -> np.ndarray:
    """The hash of each row's user. A nameless guest has no state, so any will do for their basket."""
    first, users = block["first"].to_numpy(), block["user_hash"].to_numpy()
    guests = users == NOBODY
    if guests.any():  # by a hash of the basket's number, since baskets of one size would fill few lanes
        baskets = block["sequence"].to_numpy()[first][first.cumsum() - 1].astype(np.uint64)
        users = np.where(guests, baskets * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32), users)
    return users


def _items_named(block: pa.Table, settings: Settings) -> pa.Table:
    """A block's item ids in order of appearance, with the number of their events and the first one's time."""
    catalogue, block = Catalogue(settings.items), block.filter(adds_items(kinds_of(block)))
    # New ids are sorted and known ones only looked up, so a slice at a time is quicker.
    slices = (block[start : start + _SLICE_ROWS] for start in range(0, len(block), _SLICE_ROWS))
    items = np.concatenate([np.zeros(0, np.int32), *(number_items(rows, catalogue)[0] for rows in slices)])
    count = len(catalogue)
    events = np.bincount(items[names_items(kinds_of(block))], minlength=count)
    columns = {"id": catalogue.registry.array(), "events": events, "time": catalogue.appeared[:count]}
    return pa.table(columns | {"only_dismissed": catalogue.variants.only_dismissed[:count]})


def add_items(ranker: Ranker, pieces: list[Dealt]) -> None:
    """Give a ranker the items of a round, so that all its lanes know them by the same numbers."""
    catalogue = ranker.catalogue
    for piece in pieces:
        for kind, key in piece.catalogue:
            if len(table := piece.scratch.read(key)) and kind == "block":
                first_new = len(catalogue)
                items, events = catalogue.add(table["id"]), table["events"].to_numpy()
                catalogue.note_dismissals(first_new, items[~table["only_dismissed"].to_numpy()])
                if not ranker.settings.items.parent:  # only variants' events are counted
                    events = events.clip(max=1)
                catalogue.count_events(items.repeat(events), table["time"].to_numpy().repeat(events))
            else:
                ranker.learn_items(table)
    ranker.take_in_items()
