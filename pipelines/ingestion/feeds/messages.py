"""What Kafka's messages hold, and whether a topic's are of any use."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.pipelines.ingestion.feeds.reception import check_fed
from streamrec.pipelines.ingestion.ingested import reason_lines
from streamrec.records import with_columns
from streamrec.rows import Counts, table_of
from streamrec.rows.columns import FAULT
from streamrec.settings import Settings
from streamrec.storage import Store

_HEADER = 5  # bytes before what a schema registry's serializer writes: a zero, and the schema's number
_FEW = 10  # fewer rejected messages than this say nothing about the topic
_BINARY = "Avro or Protobuf, which streamrec does not read; send JSON"


def decode(values: list[bytes | None], settings: Settings) -> pa.Table:
    """Messages as a table for `check_events`. A tombstone, which has no value, is no row."""
    present = [value for value in values if value is not None]
    texts = [value[_HEADER:] if value.startswith(b"\0") else value for value in present]
    table = table_of(texts, settings)
    binary = [
        value.startswith(b"\0") and not text.lstrip().startswith(b"{") for value, text in zip(present, texts)
    ]
    faults = pc.if_else(pa.array(binary, pa.bool_()), _BINARY, table[FAULT])
    return with_columns(table, **{FAULT: faults})


@dataclass
class Unjudged:
    """A topic's rows that are read and not yet passed on, and the fates of its latest rows."""

    tables: list[pa.Table] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)

    def add(self, table: pa.Table, store: Store, settings: Settings) -> None:
        self.tables.append(table)
        self.counts += check_fed(table, store, settings).counts

    def fault(self, name: str, share: float, first: bool = False) -> str:
        """Why the rows must wait: more than `share` are rejected, or all of a topic's `first` ones."""
        read, rejected = self.counts.read, self.counts.rejected
        if rejected <= share * read or (rejected < _FEW and not (first and rejected == read)):
            return ""
        reasons = "\n".join(reason_lines(self.counts.rejections, {}))
        return (
            f"{name}: {rejected:,} of {read:,} messages were rejected, so its offsets stay where they "
            f"were:\n{reasons}\nMessages must be JSON objects with the log's columns, not Avro or Protobuf. "
            "Correct the settings or the producer. To pass over these messages, set events.max_rejected to 1."
        )

    def release(self, share: float) -> list[pa.Table]:
        """Hand over the rows. A run of bad ones stays counted, so that a trickle of them is stopped too."""
        tables, self.tables = self.tables, []
        if self.counts.rejected <= share * self.counts.read:
            self.counts = Counts()
        return tables
