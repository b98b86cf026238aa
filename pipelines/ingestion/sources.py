"""The ledger of sources, as other jobs need it."""

from collections.abc import Collection

import numpy as np

from streamrec.pipelines.ingestion import identities
from streamrec.pipelines.ingestion.ledger import PART, Ledger
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.pieces import USUAL_SIZES
from streamrec.rows.keys import identity_keys
from streamrec.storage import Commit, Store
from streamrec.storage.stored_settings import settings_of


def names(store: Store, commit: Commit) -> dict[int, str]:
    """The name of each source, by the number that its rows carry."""
    return {number: source.name for number, source in Ledger(store, commit).sources.items()}


def day_first(store: Store, commit: Commit) -> bool | None:
    """Whether the log's dates are day-first, if a file has settled that."""
    return Ledger(store, commit).state.day_first


def withdraw(store: Store, head: Commit, draft: Commit, numbers: Collection[int]) -> None:
    """Give a rollback's draft its ledger. `numbers` are the sources that now lack events.

    Their files stay known, so that they are not learned again, while a corrected one is.
    """
    ledger, job = Ledger(store, head), Job(settings_of(store, draft), store, None, USUAL_SIZES)
    ledger.index = []
    events, latest = np.zeros(ledger.state.next_number, int), np.full(ledger.state.next_number, -(2**62))
    for entry in draft.entries("block"):
        block = store.read_table(entry.ref)
        np.add.at(events, block["source"].to_numpy(), 1)
        np.maximum.at(latest, block["source"].to_numpy(), block["time"].to_numpy())
        keys, _ = identity_keys(block, job.settings.events)
        if len(keys.high):
            ledger.index = identities.extended(
                job, Runner(), ledger.index, [identities.write_segment(store, keys.high, keys.low)]
            )
    for number, source in list(ledger.sources.items()):
        count = int(events[number])
        now = source._replace(
            events=count, latest=int(latest[number]) if count else None, withdrawn=number in numbers
        )
        if now != source:
            ledger.sources[number] = now
    draft.parts[PART] = ledger.to_part()
