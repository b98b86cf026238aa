"""`export --record`: an export's lists as exposures, which the next `fit` or `watch` learns as shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from streamrec.errors import StoreError
from streamrec.lists.arms import Exposure, logged_id, names_nobody
from streamrec.recommender import Recommender
from streamrec.records import TEXTS
from streamrec.storage import Store
from streamrec.storage.recorder import Recorder

NO_SHELF = "export"  # in the place of a shelf's name

_SHOWN = pa.schema({"user": pa.string(), "is_ambiguous": pa.bool_(), "items": TEXTS})
_USERS_A_FILE = 50_000


def lists_by_user(model: Recommender, rows: pa.Table) -> pa.Table:
    """An export's rows with one row for each user, under the id that the log has for them."""
    if not len(rows):
        return _SHOWN.empty_table()
    names, starts = model.settings.events, np.flatnonzero(rows["rank"].to_numpy() == 1)
    given = rows["user"].take(starts).to_pylist()
    users, are_ambiguous = zip(*(logged_id(model.ranker.histories, names, user) for user in given))
    bounds = np.append(starts, len(rows)).astype(np.int32)
    items = pa.ListArray.from_arrays(bounds, rows["item"].combine_chunks())
    lists = pa.table([users, are_ambiguous, items], _SHOWN)
    return lists.filter([not names_nobody(names, user) for user in given])


@contextmanager
def recording(store: Store, shelf: str | None, moment: int) -> Iterator[Callable[[pa.Table], None]]:
    """Gather what `lists_by_user` gives in a temporary file, and record it unless the export fails."""
    with TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, _SHOWN) as writer:
            yield lambda lists: writer.write_table(lists, _USERS_A_FILE)
        spool.seek(0)
        recorder = Recorder(store)
        for batch in pa.ipc.open_stream(spool):
            shown = [
                Exposure("", user, None, moment, items, shelf or NO_SHELF, is_ambiguous)
                for user, is_ambiguous, items in zip(*batch.to_pydict().values())
            ]
            try:
                if shown:
                    recorder.write_now(shown)
            except StoreError as error:
                raise StoreError(
                    f"The file is written, but its lists are not all recorded. {error}"
                ) from None
