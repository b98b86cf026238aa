"""Rows of the log as the ranker takes them: outcomes among a block's baskets, and each row as a line."""

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.features.lines import LINE, NO_ID, latest_versions, short_hash
from streamrec.records import BAD_OUTCOME, LOGIN, MOVED, basket_bounds, kinds_of
from streamrec.rows.keys import has, line_keys, mixed
from streamrec.settings.inputs import EventSettings

_MOST_QUANTITY = 1e9  # a float32 holds sums of these


def basket_starts(block: pa.Table) -> np.ndarray:
    """When each basket starts."""
    return block["time"].to_numpy()[basket_bounds(block)[:-1]]


def learned_outcomes(outcomes: pa.Table) -> pa.Table:
    """The outcomes that the ranker learns. Word of a bad outcome counts only as a login."""
    return outcomes.filter((kinds_of(outcomes) != BAD_OUTCOME) | has(outcomes, "visitor"))


def in_order_of_time(outcomes: pa.Table) -> pa.Table:
    """Outcomes as they are learned. At one time, logins come first, and then lines that leave their users."""
    kinds = kinds_of(outcomes)
    return outcomes.take(np.lexsort((kinds != MOVED, kinds != LOGIN, outcomes["time"].to_numpy())))


def with_outcomes(block: pa.Table, outcomes: pa.Table) -> pa.Table:
    """Give each outcome a basket of its own, after those of its time or before.

    Both tables are in order of time. An outcome has no number of its own in the log, and gets -1.
    """
    if not len(outcomes):
        return block
    columns = dict(zip(outcomes.schema.names, outcomes.columns))
    columns |= {f"{name}_hash": hash_texts(outcomes[name]) for name in ("user", "item")}
    columns |= {"sequence": np.full(len(outcomes), -1), "first": np.ones(len(outcomes), bool)}
    rows = pa.Table.from_arrays([columns[name] for name in block.schema.names], schema=block.schema)
    places = basket_bounds(block)[basket_starts(block).searchsorted(outcomes["time"].to_numpy(), "right")]
    order = np.insert(np.arange(len(block)), places, len(block) + np.arange(len(outcomes)))
    return pa.concat_tables([block, rows]).take(order)


def lines_of(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Each row of a block or of outcomes as a `LINE`, with the `short_hash` of its item and with no type."""
    lines = np.zeros(len(rows), LINE)
    lines["time"], lines["kind"] = rows["time"].to_numpy(), kinds_of(rows)
    lines["key"] = line_keys(rows, names) >> np.uint64(32)
    lines["item"], lines["order"] = _short_hashes(rows, "item"), _short_hashes(rows, "basket")
    lines["quantity"] = 1
    if (given := has(rows, "quantity")).any():
        lines["quantity"] = np.where(given, rows["quantity"].to_numpy().clip(1e-9, _MOST_QUANTITY), 1)
    if (is_return := has(rows, "returned")).any():
        returned = rows["returned"].to_numpy()[is_return]
        lines["quantity"][is_return] = np.where(
            np.isinf(returned), returned, returned.clip(max=_MOST_QUANTITY)
        )
    if (numbered := has(rows, "copy")).any():
        lines["numbered"] = numbered
        lines["key"] += rows["copy"].fill_null(0).to_numpy().astype(np.uint32)
    return lines


def held_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """As the `key` of a `LINE`, but wide enough to tell all users' lines apart."""
    keys = mixed(line_keys(rows, names), hash_texts(rows["user"]))
    return keys + rows["copy"].fill_null(0).to_numpy().astype(np.uint64)


def are_latest(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which rows of the log, in its order and of any users, no later version among them has replaced."""
    kinds, keys = kinds_of(rows), held_keys(rows, names)
    latest, lines = kinds >= BAD_OUTCOME, np.flatnonzero(kinds < BAD_OUTCOME)
    latest[lines[latest_versions(keys[lines], kinds[lines], has(rows, "copy")[lines])]] = True
    return latest


def _short_hashes(rows: pa.Table, name: str) -> np.ndarray | int:
    given = has(rows, name)
    return np.where(given, short_hash(hash_texts(rows[name])), NO_ID) if given.any() else NO_ID
