"""Dealing a piece of the log out: each user's rows to their lane, and the items' to the catalogue."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_text, hash_texts
from streamrec.features.users import SHARDS
from streamrec.pipelines.fitting.lanes.logins import lanes_of
from streamrec.ranking.learning.numbering import number_items
from streamrec.ranking.ranker import Ranker
from streamrec.records import GUEST
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Kind
from streamrec.storage.log import records_between
from streamrec.storage.store import Scratch

Spill = tuple[Kind, Scratch, str]
_UNLEARNED = ["basket", "event_id", "bad_outcome", "source", "order", "amount"]


class Dealt(NamedTuple):
    """A piece's spills, in the order of learning."""

    scratch: Scratch  # a folder of its own
    lanes: list[list[Spill]]
    catalogue: list[tuple[str, ...]]  # item rows; or the ids that events name, and each event's


def deal(
    scratch: Scratch, settings: Settings, commit: Commit, piece: tuple[int, int], moved: str = ""
) -> Dealt:
    """Spill the records between two positions of a run. `moved` is what `find_moves` gave, if anything."""
    moves = scratch.read(moved) if moved else None
    scratch = Scratch(scratch.store, f"{scratch.folder}/{piece[0]}-{piece[1]}")
    dealt = Dealt(scratch, [[] for _ in range(SHARDS)], [])
    for kind, table in records_between(scratch.store, commit, *piece):
        if kind == "items":
            dealt.catalogue.append((scratch.write(table),))
            continue
        if kind == "block":
            table = table.drop_columns([name for name in _UNLEARNED if name in table.column_names])
            dealt.catalogue.append(tuple(scratch.write_all(_items_named(table, settings))))
        lanes = lanes_of(_owners(table) if kind == "block" else hash_texts(table["id"]), moves)
        rows = {lane: np.flatnonzero(lanes == lane) for lane in range(SHARDS)}
        hands = {lane: table.take(own) for lane, own in rows.items() if len(own)}
        for lane, key in zip(hands, scratch.write_all(list(hands.values()))):
            dealt.lanes[lane].append((kind, scratch, key))
    return dealt


def _owners(block: pa.Table) -> np.ndarray:
    """The hash of each row's user. A nameless guest has no state, so any will do for their basket."""
    first, users = block["first"].to_numpy(), block["user_hash"].to_numpy()
    guests = users == hash_text(GUEST)
    if guests.any():  # by a hash of the basket's number, since baskets of one size would fill few lanes
        baskets = block["sequence"].to_numpy()[first][first.cumsum() - 1].astype(np.uint64)
        users = np.where(guests, baskets * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32), users)
    return users


def _items_named(block: pa.Table, settings: Settings) -> list[pa.Table]:
    """A block's item ids in order of appearance; and for each event, its item's place there and its time."""
    catalogue, returns = Catalogue(settings.items), block["quantity"].fill_null(1).to_numpy() < 0
    items = number_items(block, catalogue, returns)[0]
    events = {"item": items[~returns], "time": block["time"].to_numpy()[~returns]}
    return [pa.table({"id": catalogue.registry.array()}), pa.table(events)]


def stock(ranker: Ranker, pieces: list[Dealt]) -> None:
    """Give a ranker the items of a round, so that all its lanes know them by the same numbers."""
    for scratch, keys in ((piece.scratch, keys) for piece in pieces for keys in piece.catalogue):
        first, *rest = map(scratch.read, keys)
        if not rest:
            ranker.learn_items(first)
        elif len(events := rest[0]):
            items = ranker.catalogue.add(first["id"])[events["item"].to_numpy()]
            ranker.catalogue.count_events(items, events["time"].to_numpy())
    ranker.take_in_items()
