"""Signs that a source, or the settings for it, must be wrong. Each gives the error that says so."""

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.checking import Findings
from streamrec.pipelines.ingestion.ingested import reason_lines
from streamrec.pipelines.ingestion.ledger import Source
from streamrec.rows import Counts
from streamrec.rows.blocks import OVERSIZED
from streamrec.rows.events import NOT_KEPT, UNMAPPED
from streamrec.rows.times import EARLIEST_UNIX_TIME
from streamrec.settings.inputs import EventSettings

_FEW_ROWS = 10  # fewer rejected rows than this say nothing about the settings


def too_many_rejected(
    name: str, findings: Findings, share: float, before: Source | None = None
) -> InputError | None:
    """More than `share` of a source's rows are rejected, those read `before` included."""
    read = findings.counts.read + (before.read if before else 0)
    rejected = findings.counts.rejected + (before.rejected if before else 0)
    if not findings.counts.rejected or rejected < _FEW_ROWS or rejected <= share * read:
        return None
    remedy = " If so many are to be expected, raise events.max_rejected." if rejected < read else ""
    return _rejections(f"{name}: {rejected:,} of {read:,} rows were rejected", findings, remedy)


def all_rejected(name: str, findings: Findings) -> InputError | None:
    """Not one row is of use."""
    if 0 < findings.counts.rejected == findings.counts.read:
        return _rejections(f"{name}: every row was rejected", findings)
    return None


def all_unmapped(name: str, counts: Counts, names: EventSettings) -> InputError | None:
    """No row has a type that is learned."""
    if _has_use(counts) or not counts.skipped or not all(UNMAPPED in reason for reason in +counts.skips):
        return None
    found = ", ".join(
        f"{reason.partition(': ')[2]} ({count:,})" for reason, count in counts.skips.most_common()
    )
    return InputError(
        f"{name}: no row has a type in events.weights ({', '.join(names.weights)}). The column "
        f"{names.type!r} holds {found}. Give weights to the types to learn."
    )


def none_kept(name: str, counts: Counts) -> InputError | None:
    """The conditions of `keep` leave no event."""
    if _has_use(counts) or not any(NOT_KEPT in reason for reason in +counts.skips):
        return None
    reasons = "".join(f"\n{line}" for line in reason_lines(counts.skips, {}))
    return InputError(f"{name}: no row is left to learn:{reasons}\nCorrect events.keep.")


def misread_times(name: str, findings: Findings, earliest: float) -> InputError | None:
    """The times are too small for Unix times, and the log's `earliest` other time is not as small."""
    if not findings.doubt_about_times or earliest < EARLIEST_UNIX_TIME:
        return None
    return InputError(f"{name}: {findings.doubt_about_times}.")


def oversized_baskets(counts: Counts, share: float) -> InputError | None:
    """More than `share` of the rows are in baskets past the limit."""
    rows = counts.rejections[OVERSIZED]
    if rows <= share * (rows + counts.events):
        return None
    return InputError(f"{rows:,} rows are in a {OVERSIZED}. Nothing was committed.")


def _has_use(counts: Counts) -> bool:
    return bool(counts.events or counts.shown or counts.dismissed)


def _rejections(headline: str, findings: Findings, remedy: str = "") -> InputError:
    reasons = "".join(f"\n{line}" for line in reason_lines(findings.counts.rejections, findings.examples))
    return InputError(
        f"{headline}, so nothing was committed:{reasons}\nCorrect the settings or the rows.{remedy}"
    )
