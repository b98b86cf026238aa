"""JSON messages from Kafka. The store keeps the offsets, so no consumer group is joined.

Beside each partition's last offset stands that message's checksum. Reading resumes at that message, which
shows whether the topic is still the one that the offsets belong to.
"""

import math
import os
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.ingestion import Feed
from streamrec.pipelines.ingestion.feeds.batch import KAFKA, Batch
from streamrec.rows import table_of
from streamrec.settings import Settings
from streamrec.settings.kafka import FIXED_OPTIONS, KafkaSettings
from streamrec.storage import Part

try:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
except ImportError:
    raise SettingsError("[kafka] needs the extra of that name: pip install 'streamrec[kafka]'.") from None

LOOKUP_SECONDS = 3.0  # between questions for the topics' partitions, and for the answer
PATIENCE_SECONDS = 15.0  # of `fit`, with a broker that sends nothing
FIT_MESSAGES = 5_000_000  # they are held in memory

Partition = tuple[str, int]
_UNREAD = [-1, 0]


class Topics:
    """Reads the topics of `[kafka]` from where a commit stopped. `take` never waits for the network."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka, self._servers = kafka, ",".join(kafka.servers)
        self._cause = "no answer"
        self._consumer: Any = self._open()
        self._thread = ThreadPoolExecutor(1)
        self._lookup: Future[set[Partition]] = self._thread.submit(self._look_up)
        self._asked = time.monotonic()
        self._partitions: set[Partition] = set()
        self._outage = self._refusal = ""
        self._marks: dict[str, list[int]] | None = None  # where the consumer stands; None: nowhere
        self._goals: dict[Partition, float] = {}  # the offsets to reach before it has caught up

    def close(self) -> None:
        self._thread.shutdown()
        self._consumer.close()

    def take(self, part: Part, settings: Settings, limit: int) -> Batch:
        """Up to `limit` of the messages that have come in after a commit's `part`."""
        self._follow_partitions()
        marks = dict(part.state or {})
        if marks != self._marks and not self._refusal:  # the last batch was not committed, or another was
            self._assign(marks)
        batch, self._marks = Batch(), None
        for topic, values in self._read(marks, limit, batch).items():
            batch.feeds.append(Feed(f"{self._kafka.name}:{topic}", table_of(values, settings)))
        batch.parts[KAFKA], self._marks = Part(state=marks), marks
        batch.problems += filter(None, [self._refusal, self._outage])
        batch.more = bool(self._goals or batch.problems or not self._partitions)
        return batch

    def take_all(self, part: Part, settings: Settings) -> Batch:
        """Wait for all the messages that the topics now hold after `part`, up to `FIT_MESSAGES`."""
        whole, count, heard = Batch(), 0, time.monotonic()
        while count < FIT_MESSAGES:
            batch = self.take(whole.parts.get(KAFKA, part), settings, 50_000)
            if self._refusal or (not batch.feeds and time.monotonic() > heard + PATIENCE_SECONDS):
                raise InputError(" ".join(batch.problems) or f"Kafka at {self._servers} sends no messages.")
            whole += replace(batch, more=False, problems=[])
            if not batch.more:
                return whole
            if batch.feeds:
                count, heard = count + sum(len(feed.table) for feed in batch.feeds), time.monotonic()
            time.sleep(0.02)
        whole.problems.append(
            f"One `fit` reads about {FIT_MESSAGES:,} Kafka messages. Run it again for the rest."
        )
        return whole

    def _read(self, marks: dict[str, list[int]], limit: int, batch: Batch) -> dict[str, list[bytes]]:
        """The new messages by topic. It moves `marks` past them."""
        values: dict[str, list[bytes]] = {}
        ended: dict[Partition, bool] = {}
        for message in self._consumer.consume(limit, timeout=0):
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                batch.problems.append(f"Cannot read from Kafka at {self._servers}: {error.str()}.")
                continue
            partition, offset = (message.topic(), message.partition()), message.offset()
            key, value = self._key(partition), message.value() or b""
            last, checksum = marks.get(key, _UNREAD)
            if offset < last or (offset == last and (error or zlib.crc32(value) != checksum)):
                self._refuse(partition)
                return values
            if 0 <= last < offset - 1 and (lost := self._bounds(partition)[0] - last - 1) > 0:
                batch.losses.append(f"Kafka deleted up to {lost:,} messages of {key} before they were read.")
            ended[partition] = bool(error)
            if offset > last and not error:
                marks[key] = [offset, zlib.crc32(value)]
                values.setdefault(partition[0], []).append(value)
        self._note_progress(marks, ended)
        return values

    def _note_progress(self, marks: dict[str, list[int]], ended: dict[Partition, bool]) -> None:
        """A busy topic has no end, so the goal is the end as it was when the last goals had been met."""
        goals = self._goals or dict.fromkeys(ended, math.inf)
        for partition in ended.keys() & goals:
            goals[partition] = min(goals[partition], self._bounds(partition)[1])
            if ended[partition] or marks[self._key(partition)][0] + 1 >= goals[partition]:
                del goals[partition]
        self._goals = goals

    def _assign(self, marks: dict[str, list[int]]) -> None:
        starts = {at: marks.get(self._key(at), [OFFSET_BEGINNING])[0] for at in self._partitions}
        self._consumer.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])
        self._goals = dict.fromkeys(self._partitions, math.inf)

    def _follow_partitions(self) -> None:
        if not self._lookup.done():
            return
        try:
            found, self._outage = self._lookup.result(), ""
            if not found <= self._partitions:
                self._partitions, self._marks = self._partitions | found, None
        except InputError as error:
            self._outage = str(error)
        if time.monotonic() > self._asked + LOOKUP_SECONDS:
            self._lookup, self._asked = self._thread.submit(self._look_up), time.monotonic()

    def _look_up(self) -> set[Partition]:
        found = set()
        for name in self._kafka.topic:
            try:
                topic = self._consumer.list_topics(name, timeout=LOOKUP_SECONDS).topics[name]
            except KafkaException:
                raise InputError(
                    f"Cannot reach Kafka at {self._servers}: {self._cause}. Check kafka.servers, "
                    "kafka.options and that the brokers run."
                ) from None
            if topic.error:
                raise InputError(
                    f"Cannot read the Kafka topic {name!r}: {topic.error.str()}. Check kafka.topic."
                )
            found |= {(name, number) for number in topic.partitions}
        return found

    def _open(self) -> Consumer:
        options: dict[str, Any] = {
            "bootstrap.servers": self._servers,
            "group.id": "streamrec",
            "log_level": 0,
        }
        # The defaults would leave a broker alone for 10 s after a restart, and for 1 s after a full queue.
        options |= {"reconnect.backoff.max.ms": 2000, "fetch.queue.backoff.ms": 100}
        if password := os.environ.get("STREAMREC_KAFKA_PASSWORD"):
            options["sasl.password"] = password
        try:
            return Consumer(options | self._kafka.options | FIXED_OPTIONS, error_cb=self._note_cause)
        except KafkaException as error:
            raise SettingsError(f"kafka.options: {error.args[0].str()}.") from None

    def _note_cause(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error.str().partition(" (after")[0]

    def _refuse(self, partition: Partition) -> None:
        self._consumer.unassign()
        self._refusal = (
            f"Partition {partition[1]} of the Kafka topic {partition[0]!r} no longer holds the messages that "
            "were read from it: the topic was made anew or cut back, or this is another cluster. To read it "
            f"from its beginning, give kafka.name another value than {self._kafka.name!r}."
        )

    def _bounds(self, partition: Partition) -> tuple[int, int]:
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)

    def _key(self, partition: Partition) -> str:
        return f"{self._kafka.name}:{partition[0]}/{partition[1]}"
