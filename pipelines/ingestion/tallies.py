"""What checks found, and the rejected rows on their way into the store."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion.duplicates import Batch
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.spills import Spill, bundled, gather, spill
from streamrec.rows import Counts
from streamrec.storage import Ref

REJECTED = pa.schema(
    {"source": pa.int32(), "file": pa.string(), "line": pa.int64()}
    | dict.fromkeys(("reason", "user", "row"), pa.string())
)


@dataclass
class Tally:
    """What the checks found in a piece, or in several."""

    counts: Counts = field(default_factory=Counts)
    events: list[Batch] = field(default_factory=list)
    unkept: list[Spill] = field(default_factory=list)
    rejected: list[Spill] = field(default_factory=list)
    examples: dict[str, str] = field(default_factory=dict)  # the first row rejected for each reason
    evidence: Counter[str] = field(default_factory=Counter)
    earliest: float = np.inf

    @property
    def serial(self) -> bool:
        """Whether nearly all times could be a spreadsheet's day numbers."""
        return self.evidence["serial"] > 0.9 * self.counts.read

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.counts += tally.counts
            total.events += tally.events
            total.unkept += tally.unkept
            total.rejected += tally.rejected
            total.examples = tally.examples | total.examples
            total.evidence += tally.evidence
            total.earliest = min(total.earliest, tally.earliest)
        return total

    def note_rejections(
        self, job: Job, rejected: pa.Table, lines: np.ndarray, source: int, name: str
    ) -> None:
        """Keep the rows that a check rejected, each with its file and line."""
        if len(rejected):
            at = lines[rejected["index"].to_numpy()]
            where = [np.full(len(at), source, np.int32), pa.repeat(name, len(at)), at]
            table = pa.table([*where, *rejected.drop_columns("index").columns], REJECTED)
            self.rejected = [spill(job.scratch, table)]
            firsts = np.unique(
                table["reason"].combine_chunks().dictionary_encode().indices, return_index=True
            )[1]
            for row in table.take(firsts).to_pylist():
                self.examples[row["reason"]] = f"{name}, line {row['line']}: {row['row'][:200]}"


def kept_rejections(events: pa.Table, reason: str) -> pa.Table:
    """Rows that passed their own checks and were rejected afterwards. Their file is filled in later."""
    rows = [f"item {item}" for item in events["item"].to_pylist()]
    reasons, files = pa.repeat(reason, len(events)), pa.nulls(len(events), pa.string())
    return pa.table([events["source"], files, events["line"], reasons, events["user"], rows], REJECTED)


def write_rejections(
    job: Job, runner: Runner, spills: Sequence[Spill], names: Mapping[int, str]
) -> list[Ref]:
    """Put rejected rows into the store. `names` gives the sources of those that have no file yet."""
    bundles = bundled(spills, job.sizes.block_rows, job.sizes.task_bytes)
    return runner.run("reject", (partial(_write_rejections, job, bundle, names) for bundle in bundles))


def _write_rejections(job: Job, spills: list[Spill], names: Mapping[int, str]) -> Ref:
    table = gather(spills)
    if table["file"].null_count:
        files = [
            file or names[source]
            for file, source in zip(table["file"].to_pylist(), table["source"].to_pylist())
        ]
        table = table.set_column(1, "file", pa.array(files))
    return job.store.write_table("rejected", table)
