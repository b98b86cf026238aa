"""JSON messages from Kafka. The store keeps the offsets, so no consumer group is joined.

Beside each partition's last offset stands that message's checksum. Reading resumes at that message, which
shows whether the topic is still the one that the offsets belong to.
"""

import math
import os
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.ingestion import Feed
from streamrec.pipelines.ingestion.feeds.batch import KAFKA, Batch
from streamrec.pipelines.ingestion.feeds.messages import Unjudged, decode
from streamrec.settings import Settings
from streamrec.settings.kafka import FIXED_OPTIONS
from streamrec.storage import Part, Store

try:
    from confluent_kafka import (
        OFFSET_BEGINNING,
        OFFSET_END,
        Consumer,
        KafkaError,
        KafkaException,
        TopicPartition,
    )
except ImportError:
    raise SettingsError("[kafka] needs the extra of that name: pip install 'streamrec[kafka]'.") from None

SURVEY_SECONDS = 1.0  # between questions for the topics' partitions and their ends
ANSWER_SECONDS = 3.0  # for each answer
PATIENCE_SECONDS = 15.0  # with a partition that has messages and sends none
FIT_MESSAGES = 5_000_000  # they are held in memory
HELD_MESSAGES = 1_000_000  # so are those of a topic that `watch` has set aside

Partition = tuple[str, int]
Offsets = dict[str, list[int]]  # by partition: the last offset, and that message's checksum
_UNREAD = [-1, 0]


class _BrokerAnswer(NamedTuple):
    """What the brokers said when asked at `time`, of `time.monotonic`."""

    time: float
    ends: dict[Partition, float]  # the offset after each partition's last message; infinite if not known
    problems: list[str]


class Topics:
    """Reads the topics of `[kafka]` from where a commit stopped. `take` never waits for the network."""

    def __init__(self, store: Store, settings: Settings) -> None:
        assert settings.kafka
        self._store, self._settings, self._kafka = store, settings, settings.kafka
        self._servers = ",".join(self._kafka.servers)
        self._cause = "no answer"
        self._refusal = ""
        self._consumer: Any = self._open()
        self._thread = ThreadPoolExecutor(1)
        self._asking = self._thread.submit(self._ask_brokers)
        self._partitions: set[Partition] = set()
        # A busy topic has no end. So the goal is one survey's ends, and the next is set when those are met.
        self._survey = self._goal = _BrokerAnswer(-math.inf, {}, [])
        self._complete = -math.inf  # the time of the last goal that was met
        self._errors: dict[Partition, str] = {}  # librdkafka tells of each only once
        self._given: Offsets | None = None  # those of the last batch; None makes the consumer start anew
        self._assign({})

    def close(self) -> None:
        self._thread.shutdown()
        self._consumer.close()

    def take(self, part: Part, limit: int) -> Batch:
        """About `limit` of the messages after a commit's `part`. A topic of mostly bad ones is held back."""
        batch = Batch()
        offsets = dict(part.state or {})
        share = self._settings.events.max_rejected
        self._read(offsets, limit, batch)
        for topic, rows in self._rows.items():
            if fault := rows.fault(self._source(topic), share):
                batch.problems.append(fault)
                if rows.counts.read > HELD_MESSAGES:
                    self._consumer.pause([TopicPartition(*at) for at in self._partitions if at[0] == topic])
            else:
                batch.feeds += [Feed(self._source(topic), table) for table in rows.release(share)]
                offsets |= {
                    key: at for key, at in self._offsets.items() if key.startswith(self._key(topic, ""))
                }
        if not any(rows.tables for rows in self._rows.values()):
            self._is_caught_up()
        batch.parts[KAFKA] = Part(state=offsets)
        batch.complete = self._complete
        self._given = offsets
        return batch

    def take_all(self, part: Part) -> Batch:
        """Wait for all the messages that the topics now hold after `part`, up to `FIT_MESSAGES`."""
        whole = Batch()
        offsets = dict(part.state or {})
        share = self._settings.events.max_rejected
        self._given = None
        count = 0
        heard = time.monotonic()
        while count < FIT_MESSAGES:
            whole.problems = []
            if read := self._read(offsets, 50_000, whole):
                count, heard = count + read, time.monotonic()
            self._given = offsets
            if self._refusal or time.monotonic() > heard + PATIENCE_SECONDS:
                raise InputError(" ".join(whole.problems) or f"Kafka at {self._servers} sends no messages.")
            if self._is_caught_up():
                break
            time.sleep(0.02)
        else:
            whole.problems = [
                f"One `fit` reads about {FIT_MESSAGES:,} Kafka messages. Run it again for the rest."
            ]
        for topic, rows in self._rows.items():
            if fault := rows.fault(self._source(topic), share, first=not offsets):
                raise InputError(fault)
            whole.feeds += [Feed(self._source(topic), table) for table in rows.release(share)]
        whole.parts[KAFKA] = Part(state=self._offsets)
        return whole

    def _read(self, offsets: Offsets, limit: int, batch: Batch) -> int:
        """Add the messages at hand to the rows, and note problems in `batch`. Returns how many came."""
        self._follow_surveys()
        if offsets != self._given and not self._refusal:  # the last batch was not committed, or another was
            self._assign(offsets)
        self._given = None
        values: dict[str, list[bytes | None]] = defaultdict(list)
        messages, now = self._consumer.consume(limit, timeout=0), time.monotonic()
        for message in messages:
            error = message.error()
            partition = (message.topic(), message.partition())
            offset = message.offset()
            if error and error.code() != KafkaError._PARTITION_EOF:
                problem = f"Cannot read from Kafka at {self._servers}: {error.str()}."
                if partition in self._partitions:
                    self._errors[partition] = problem
                else:
                    batch.problems.append(problem)
                continue
            key, checksum = self._key(*partition), zlib.crc32(message.value() or b"")
            last, last_checksum = self._offsets.get(key, _UNREAD)
            if offset < last or (offset == last and (error or checksum != last_checksum)):
                self._refuse(partition)
                break
            expected_offset = max(last + 1, self._reached.get(partition, 0))
            if 0 < expected_offset < offset and (lost := self._oldest(partition) - expected_offset) > 0:
                batch.lost[key] = batch.lost.get(key, 0) + lost
            self._errors.pop(partition, None)
            self._reached[partition] = offset if error else offset + 1
            self._heard[partition] = now
            if offset > last and not error:
                self._offsets[key] = [offset, checksum]
                values[partition[0]].append(message.value())
        for topic, some in values.items():
            self._rows[topic].add(decode(some, self._settings), self._store, self._settings)
        batch.more = len(messages) == limit
        problems = [self._refusal, *self._survey.problems, *self._errors.values()]
        if any(problems):
            batch.problems += dict.fromkeys(filter(None, problems))
        elif not batch.more:
            batch.problems += self._silent()
        return sum(map(len, values.values()))

    def _behind(self) -> list[Partition]:
        """The partitions that have not met the goal. A later survey may know an end that it did not."""
        ends, latest = self._goal.ends, self._survey.ends
        return [at for at in ends if self._reached.get(at, -1) < min(ends[at], latest.get(at, math.inf))]

    def _is_caught_up(self) -> bool:
        """Whether the goal is met. If so, the latest survey becomes the goal."""
        if self._behind() or self._refusal:
            return False
        met, self._goal = self._goal, self._survey
        if not met.ends or met.problems:
            return False
        self._complete = met.time
        return True

    def _silent(self) -> list[str]:
        since = time.monotonic() - PATIENCE_SECONDS
        return [
            f"Kafka at {self._servers} holds messages of {self._key(*at)} and sends none. Check the brokers, "
            "and the right to read the topic."
            for at in self._behind()
            if max(self._goal.time, self._heard.get(at, -math.inf)) < since
        ]

    def _assign(self, offsets: Offsets) -> None:
        starts = {at: offsets.get(self._key(*at), [OFFSET_BEGINNING])[0] for at in self._partitions}
        assigned = [TopicPartition(*partition, offset) for partition, offset in starts.items()]
        self._consumer.assign(assigned)
        self._consumer.resume(assigned)
        self._offsets = dict(offsets)  # where the consumer stands
        self._rows: dict[str, Unjudged] = defaultdict(Unjudged)
        self._reached: dict[Partition, int] = {}  # the offset after all that has come
        self._heard = dict.fromkeys(self._partitions, time.monotonic())

    def _follow_surveys(self) -> None:
        if not self._asking.done():
            return
        if (survey := self._asking.result()) is not self._survey:
            self._survey = survey
            if not survey.ends.keys() <= self._partitions:
                self._partitions, self._given = self._partitions | survey.ends.keys(), None
            # Only a message or an end shows that an error is over, so ask for the last again.
            for at in self._errors.keys() & self._reached.keys():
                with suppress(KafkaException):
                    last = self._offsets.get(self._key(*at), [OFFSET_BEGINNING])[0]
                    self._consumer.seek(TopicPartition(*at, last))
        if time.monotonic() > survey.time + SURVEY_SECONDS:
            self._asking = self._thread.submit(self._ask_brokers)

    def _ask_brokers(self) -> _BrokerAnswer:
        survey, led = _BrokerAnswer(time.monotonic(), {}, []), []
        try:
            for name in self._kafka.topic:
                topic = self._consumer.list_topics(name, timeout=ANSWER_SECONDS).topics[name]
                if topic.error:
                    survey.problems.append(
                        f"Cannot read the Kafka topic {name!r}: {topic.error.str()}. Check kafka.topic."
                    )
                for number, partition in topic.partitions.items():
                    survey.ends[name, number] = math.inf
                    if partition.leader >= 0:
                        led.append(TopicPartition(name, number, OFFSET_END))
                    else:
                        survey.problems.append(
                            f"Partition {number} of the Kafka topic {name!r} has no leader."
                        )
            if led:
                for end in self._consumer.offsets_for_times(led, timeout=ANSWER_SECONDS):
                    if end.error:
                        raise KafkaException(end.error)
                    survey.ends[end.topic, end.partition] = end.offset
        except KafkaException as error:
            survey.problems.append(
                f"Cannot reach Kafka at {self._servers}: {error.args[0].str() if led else self._cause}. "
                "Check kafka.servers, kafka.options and that the brokers run."
            )
        return survey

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

    def _oldest(self, partition: Partition) -> int:
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[0]

    def _source(self, topic: str) -> str:
        return f"{self._kafka.name}:{topic}"

    def _key(self, topic: str, partition: int | str) -> str:
        return f"{self._source(topic)}/{partition}"
