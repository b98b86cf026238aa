"""Reading a log's outcomes: the rows that are no events, such as corrections, returns and logins."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamrec.features.logins import Logins, logins_in
from streamrec.records import BAD_OUTCOME, OUTCOMES, conformed, kinds_of
from streamrec.rows.lines import are_latest
from streamrec.settings.inputs import EventSettings
from streamrec.storage.commits import Ref
from streamrec.storage.migration import with_kinds
from streamrec.storage.store import Store


def read_outcomes(store: Store, ref: Ref, names: EventSettings) -> pa.Table:
    """A table of outcomes, as OUTCOMES."""
    return with_kinds(conformed(store.read_table(ref), OUTCOMES), names)


def standing_changes(store: Store, refs: Iterable[Ref], names: EventSettings) -> pa.Table:
    """What some tables of outcomes say of purchases, less the versions that later ones have replaced."""
    tables = (read_outcomes(store, ref, names) for ref in refs)
    changes = [table.filter(kinds_of(table) <= BAD_OUTCOME) for table in tables]
    rows = pa.concat_tables([OUTCOMES.empty_table(), *changes]).combine_chunks()
    return rows.filter(are_latest(rows, names))


def read_logins(store: Store, ref: Ref) -> np.ndarray:
    """The logins in a block or a table of outcomes."""
    return logins_in(store.read_table(ref, ["visitor", "time", "user"]))


def all_logins(store: Store, refs: Iterable[Ref], names: EventSettings) -> Logins:
    """The logins in some blocks and tables of outcomes."""
    return Logins(read_logins(store, ref) for ref in refs if names.visitor)
