"""What the feeds offer for one commit."""

from dataclasses import dataclass, field

from streamrec.pipelines.ingestion import Feed
from streamrec.storage import Part

INBOX, KAFKA = "inbox", "kafka"  # the parts of a commit


@dataclass
class Batch:
    """Rows for `ingest`, and the parts of the commit that mark them as read."""

    feeds: list[Feed] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)
    more: bool = False  # rows were left for the next batch
    problems: list[str] = field(default_factory=list)  # what keeps other rows waiting
    losses: list[str] = field(default_factory=list)  # rows that their source dropped before they were read

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(
            self.feeds + other.feeds,
            self.parts | other.parts,
            self.more or other.more,
            self.problems + other.problems,
            self.losses + other.losses,
        )
