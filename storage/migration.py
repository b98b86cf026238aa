"""What formats 1 and 2 stored, as today's rules would have it. The files stay as they are."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.records import BAD_OUTCOME, CANCELLATION, RETURN, with_columns
from streamrec.rows.guests import INPUTS, NO_VISITORS
from streamrec.rows.values import as_lists, plain_ids, present, without
from streamrec.settings.inputs import EventSettings
from streamrec.storage.commits import Commit, Ref

UNMARKED = "visitors"  # the label of the object that holds `unmarked_visitors`
_IDS = ("user", "visitor", "item", "basket", "event_id", "id")


def migrated(table: pa.Table) -> pa.Table:
    """A table of an earlier format, with no stand-in for a visitor."""
    if "visitor" in table.column_names:
        table = with_columns(table, visitor=without(table["visitor"].combine_chunks(), NO_VISITORS))
    return _with_plain_ids(table)


def _with_plain_ids(table: pa.Table) -> pa.Table:
    """A table with ids such as 14006.0 and 14006,0 as 14006. A column of hashes follows its ids."""
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for name in [name for name in _IDS if name in columns and columns[name].type == pa.string()]:
        given, columns[name] = columns[name], plain_ids(columns[name])
        if f"{name}_hash" in columns and not given.equals(columns[name]):
            columns[f"{name}_hash"] = pa.array(hash_texts(columns[name]))
    if "passed_over" in columns and columns["passed_over"].null_count < len(table):
        columns["passed_over"] = as_lists(columns["passed_over"])
    return pa.table(columns)


def with_kinds(outcomes: pa.Table, names: EventSettings) -> pa.Table:
    """OUTCOMES, with a `kind` for those that format 2 wrote. It stored a cancellation as a return of all."""
    is_old = ~present(outcomes["kind"])
    if not is_old.any():
        return outcomes
    returned = outcomes["returned"].to_numpy()
    kinds = np.where(np.isnan(returned), BAD_OUTCOME, RETURN)
    is_cancelled = is_old & np.isinf(returned) & bool(names.keep and not names.undo)
    kinds[is_cancelled] = CANCELLATION
    return with_columns(
        outcomes,
        kind=pc.coalesce(outcomes["kind"], pa.array(kinds, pa.int8())),
        returned=pc.if_else(is_cancelled, None, outcomes["returned"]),
        type=pc.if_else(is_cancelled, names.goals[0], outcomes["type"]) if names.goals else outcomes["type"],
    )


def has_line_index(commit: Commit) -> bool:
    """Whether a commit's index is of this format. An older one is made anew by the next writer."""
    state = commit.part(INPUTS).state
    return not state or state.get("format", 2) >= 3


def unmarked_visitors(read: Callable[[Ref, Sequence[str]], pa.Table], commit: Commit) -> np.ndarray:
    """The ascending hashes of the ids that format 2 stored, and that may be visitors'. See `visitor_ids`.

    These are all but the accounts that were seen to log in, and the numbers that nobody logged in on: a new
    visitor may well get the number of a customer. The first writer keeps them in the store.
    """
    if has_line_index(commit):
        kept = commit.part(INPUTS).objects.get(UNMARKED)
        return read(kept[0], ["hash"])["hash"].to_numpy() if kept else np.zeros(0, np.uint64)
    ids, accounts = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
    if commit.settings["events"].get("visitor"):
        for entry in (*commit.withdrawn_entries(), *commit.log):
            if entry.kind in ("block", "outcomes"):
                rows = read(entry.ref, ["user", "visitor"])
                users = rows["user"].unique()
                ids.append(hash_texts(users.filter(pc.invert(pc.utf8_is_digit(users)))))
                if "visitor" in rows.column_names:
                    ids.append(hash_texts(rows["visitor"].unique().drop_null()))
                    accounts.append(hash_texts(rows["user"].filter(rows["visitor"].is_valid()).unique()))
        if commit.forgotten:
            ids.append(read(commit.forgotten, ["user_hash"])["user_hash"].to_numpy())
        ids.append(np.zeros(1, np.uint64))  # which is no id's hash, and says that the store had such rows
    return np.setdiff1d(np.concatenate(ids), np.concatenate(accounts))
