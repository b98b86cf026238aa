"""A complete catalogue says what is on sale: only its items and posted ones are listed.

The ranker learns that from two columns of stored item rows, which `records.py` describes.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.posted import STORED, last_rows, stored_flags
from streamrec.records import COMPLETE, DROPPED, MICROSECONDS_A_DAY, POSTED, conformed, token
from streamrec.rows.profiles import only_tokens
from streamrec.settings import Settings
from streamrec.storage import Ref, Store

# A catalogue is judged by the events of the log's last 30 days, but by no fewer and no more than these.
_RECENT = 30 * MICROSECONDS_A_DAY
_FEWEST_JUDGED, MOST_JUDGED = 100, 100_000
_FEW_HIDDEN = 20  # fewer hidden events than this say nothing about a catalogue

_ROWS = STORED.append(pa.field(COMPLETE, pa.bool_()))


class HiddenSales(NamedTuple):
    """The sales of items that are not listed for want of a row."""

    items: list[str]  # best-sellers first
    recent: int  # their events among the latest `judged`
    judged: int

    def sentence(self, scope: str) -> str:
        """What a user should hear. `scope` says which events were looked at."""
        shown = ", ".join(self.items[:5]) + (", ..." if len(self.items) > 5 else "")
        count = "1 sold item is" if len(self.items) == 1 else f"{len(self.items):,} sold items are"
        return (
            f"{scope}{count} not in the catalogue, and so not listed: {shown}. If the catalogue is only a "
            "part of what is on sale, set items.complete = false."
        )

    def refusal(self, name: str) -> InputError | None:
        """The error for a catalogue that would hide most of the recent sales."""
        if self.recent < _FEW_HIDDEN or 2 * self.recent <= self.judged:
            return None
        return InputError(
            f"{name} is probably cut short: it lacks the items of {self.recent:,} of the latest "
            f"{self.judged:,} events, such as {', '.join(self.items[:3])}, which would no longer be listed. "
            "The catalogue stays as it was. Export it again in full, with sold-out items marked by "
            "items.available. If it is only a part of what is on sale, set items.complete = false."
        )


def is_complete(store: Store, tables: Sequence[Ref]) -> bool:
    """Whether these stored tables of items leave only the items with a row listed."""
    said = (_says_complete(store.location, ref) for ref in reversed(tables))
    return next((complete for complete in said if complete is not None), False)


@lru_cache(maxsize=1024)  # a watcher asks with every batch
def _says_complete(location: str, ref: Ref) -> bool | None:
    table = Store(location).read_table(ref, [COMPLETE])
    if COMPLETE not in table.column_names:
        return None
    said = table[COMPLETE].drop_null()
    return said[-1].as_py() if len(said) else None


def write_membership(store: Store, rows: pa.Table, catalogued: pa.Array, was_complete: bool) -> list[Ref]:
    """The table that must follow rows with these flags, if any, for a complete catalogue with these ids.

    An item is dropped when its row leaves the catalogue. One that was only ever posted has no row to leave.
    """
    filed = last_rows(rows.filter(pc.invert(rows[POSTED])))
    changed = filed.filter(pc.equal(pc.is_in(filed["id"], catalogued), filed[DROPPED]))["id"]
    table = _as_rows({"id": changed, DROPPED: pc.invert(pc.is_in(changed, catalogued))})
    if not was_complete:  # so far the ranker has not kept track of which items have a row
        table = pa.concat_tables([_restated(last_rows(rows), complete=True), table])
    return [store.write_table("items", table)] if len(table) else []


def write_incomplete(store: Store, tables: Sequence[Ref]) -> Ref:
    """The table after which items without a row are listed again."""
    return store.write_table("items", _restated(stored_flags(store, tables)[-1:], complete=False))


def _restated(latest: pa.Table, complete: bool) -> pa.Table:
    """Rows that leave these items as their latest rows did, and say whether the catalogue is complete."""
    given = {name: latest[name] for name in ("id", POSTED, DROPPED)}
    return _as_rows(given | {COMPLETE: pa.repeat(complete, len(latest))})


def _as_rows(given: dict[str, pa.ChunkedArray]) -> pa.Table:
    return conformed(pa.table(given), _ROWS)


def hidden_sales(
    store: Store, settings: Settings, tables: Sequence[Ref], blocks: Sequence[Ref], only_recent: bool
) -> HiddenSales:
    """The sales in `blocks` that the stored `tables` of a complete catalogue leave unlisted."""
    listed = _listed_ids(store, settings, tables)
    sales = Counter[str]()
    times, flags = [np.empty(0, np.int64)], [np.empty(0, bool)]
    for ref in reversed(blocks):
        is_recent = sum(map(len, times)) < MOST_JUDGED
        if only_recent and not is_recent:
            break
        events = store.read_table(ref, ["item", "time"] if is_recent else ["item"])
        items = events["item"].combine_chunks().dictionary_encode()
        lacks = pc.invert(pc.is_in(items.dictionary, listed)).take(items.indices)
        counted = events["item"].filter(lacks).value_counts()
        sales.update(dict(zip(counted.field("values").to_pylist(), counted.field("counts").to_pylist())))
        if is_recent:
            times.append(events["time"].to_numpy())
            flags.append(lacks.to_numpy(zero_copy_only=False))
    time = np.concatenate(times)
    recent = np.count_nonzero(time >= time.max(initial=0) - _RECENT)
    judged = np.argsort(-time, kind="stable")[: np.clip(recent, _FEWEST_JUDGED, MOST_JUDGED)]
    best_first = [item for item, _ in sales.most_common()]
    return HiddenSales(best_first, int(np.concatenate(flags)[judged].sum()), len(judged))


def _listed_ids(store: Store, settings: Settings, tables: Sequence[Ref]) -> pa.Array:
    """The ids that have a row, and those of their parents."""
    latest = last_rows(stored_flags(store, tables))
    own = latest.filter(pc.invert(latest[DROPPED]))["id"].combine_chunks()
    found = [own]
    if settings.items.parent:
        prefix = token(settings.items.parent, "")
        for ref in tables:
            rows = store.read_table(ref, ["id", "attributes"])
            tokens = only_tokens(rows.filter(pc.is_in(rows["id"], own))["attributes"], [prefix])
            found.append(pc.utf8_slice_codeunits(tokens.flatten(), len(prefix)))
    return pa.concat_arrays(found)
