"""What the feeds offer for one commit."""

import math
from dataclasses import dataclass, field

from streamrec.pipelines.ingestion import Feed
from streamrec.storage import Part

INBOX, KAFKA, SERVED = "inbox", "kafka", "served"  # the parts of a commit


@dataclass
class Batch:
    """Rows for `ingest`, and the parts of the commit that mark them as read."""

    feeds: list[Feed] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)
    more: bool = False  # rows were left for the next batch
    problems: list[str] = field(default_factory=list)  # what keeps other rows waiting
    lost: dict[str, int] = field(default_factory=dict)  # by partition: messages deleted before they were read
    complete: float = math.inf  # rows that arrived after this time of `time.monotonic` may be missing

    @property
    def losses(self) -> list[str]:
        """What was lost, in sentences."""
        return [
            f"Kafka deleted up to {count:,} messages of {key} before they were read."
            for key, count in self.lost.items()
        ]

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(
            self.feeds + other.feeds,
            self.parts | other.parts,
            self.more or other.more,
            self.problems + other.problems,
            self.lost | other.lost,
            min(self.complete, other.complete),
        )
