"""All the feeds of a store, for a job that commits."""

import math
import time

from streamrec.pipelines.ingestion.feeds.batch import KAFKA, Batch
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.ingestion.feeds.served import take_served
from streamrec.settings import Settings
from streamrec.storage import Commit, Store

# The seconds between two looks for recorded lists, which are written once a second. After a look that found
# many the wait is longer, since each commit takes the processor from a service that needs it.
_LOOK_SECONDS, _BUSY_LOOK_SECONDS = 0.5, 4.0
_BUSY_LISTS = 100


class Intake:
    """The inbox, the recorded lists, and Kafka where it is configured. Close it after use."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._settings = settings
        self.inbox = Inbox(store)
        self._topics = None
        self._store, self._next_look = store, 0.0
        if settings.kafka:
            from streamrec.pipelines.ingestion.feeds.kafka import Topics

            self._topics = Topics(store, settings)

    def take(self, head: Commit, limit: int) -> Batch:
        """About `limit` rows at most from each feed, of those that are at hand and that `head` lacks."""
        batch = self.inbox.take(head, self._settings, limit)
        if time.monotonic() >= self._next_look:
            served = take_served(self._store, head, limit)
            is_busy = sum(len(feed.table) for feed in served.feeds) >= _BUSY_LISTS
            if not served.more:
                self._next_look = time.monotonic() + (_BUSY_LOOK_SECONDS if is_busy else _LOOK_SECONDS)
            batch += served
        return batch + self._topics.take(head.part(KAFKA), limit) if self._topics else batch

    def take_all(self, head: Commit) -> Batch:
        """The rows that the feeds now hold and `head` lacks."""
        batch = self.inbox.take(head, self._settings, math.inf) + take_served(self._store, head, math.inf)
        return batch + self._topics.take_all(head.part(KAFKA)) if self._topics else batch

    def close(self) -> None:
        if self._topics:
            self._topics.close()
