"""Other settings as a rival: a second model that reads the log its own way, and answers the same cases."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.features.occurrences import occurrences
from streamrec.pipelines.evaluation.cases import Case
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.rows.keys import mixed
from streamrec.settings import Settings

_MISSING = -1


def is_settings(model: Any) -> bool:
    """Whether an entry of `models` is settings in one of their forms, and not a recommender."""
    return isinstance(model, Settings | Mapping | str | os.PathLike) and not hasattr(model, "recommend")


def rows_in_rival(log: CutLog, rival: CutLog, cases: list[Case]) -> list[int]:
    """A task: the row at which each case's basket starts in the rival's log, or -1 if that log lacks it.

    The rival may keep other types of event, or form other baskets, so its rows need not be the log's.
    """
    goals = log.names.goals if log.names.type else ()
    own, theirs = _purchases(log, goals), _purchases(rival, goals)
    their_starts = theirs.reindex(own.index, fill_value=_MISSING).to_numpy()
    starts = pd.Series(their_starts).groupby(own.to_numpy()).min()
    return starts.reindex([case.row for case in cases], fill_value=_MISSING).tolist()


def check_rows(name: str, rows: list[int]) -> None:
    """Refuse a rival that cannot be asked the same questions."""
    if missing := rows.count(_MISSING):
        raise InputError(
            f"The rival {name!r} lacks {missing:,} of the {len(rows):,} scored baskets, so the two cannot be "
            "compared. Both must read the same purchases, with the same users, products and times. If the "
            "rival only keeps fewer of them, swap the two settings."
        )


def _purchases(log: CutLog, goals: tuple[str, ...]) -> pd.Series:
    """For each purchase after the cut, the first row of its basket, by a key that any reading gives it."""
    keys, starts, first_row = [np.zeros(0, np.uint64)], [np.zeros(0, np.int64)], log.events_before
    for ref in log.future:
        block = log.store.read_table(ref)
        is_purchase = np.ones(len(block), bool)
        if goals and log.names.type:
            is_purchase = pc.is_in(block["type"], pa.array(goals)).to_numpy()
        key = mixed(*(block[name].to_numpy() for name in ("time", "user_hash", "item_hash")))
        start = np.maximum.accumulate(np.where(block["first"].to_numpy(), np.arange(len(block)), 0))
        keys.append(key[is_purchase])
        starts.append(first_row + start[is_purchase])
        first_row += ref.rows
    every_key = np.concatenate(keys)
    return pd.Series(np.concatenate(starts), mixed(every_key, occurrences(every_key)))
