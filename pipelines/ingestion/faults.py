"""Signs that a source, or the settings for it, must be wrong. Each gives the error that says so."""

from collections import Counter
from datetime import UTC, datetime

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import reason_lines
from streamrec.pipelines.ingestion.ledger import Source
from streamrec.pipelines.ingestion.tallies import Tally
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows import Counts
from streamrec.rows.blocks import OVERSIZED
from streamrec.rows.events import UNMAPPED
from streamrec.settings.inputs import EventSettings

_FEW_ROWS = 10  # fewer rejected rows than this say nothing about the settings


def too_many_rejected(
    name: str, tally: Tally, share: float, before: Source | None = None
) -> InputError | None:
    """More than `share` of a source's rows are rejected, those read `before` included."""
    read = tally.counts.read + (before.read if before else 0)
    rejected = tally.counts.rejected + (before.rejected if before else 0)
    if not tally.counts.rejected or rejected < _FEW_ROWS or rejected <= share * read:
        return None
    remedy = " If so many are to be expected, raise events.max_rejected." * (rejected < read)
    return _rejections(f"{name}: {rejected:,} of {read:,} rows were rejected", tally, remedy)


def all_rejected(name: str, tally: Tally) -> InputError | None:
    """Not one row is of use."""
    if 0 < tally.counts.rejected == tally.counts.read:
        return _rejections(f"{name}: every row was rejected", tally)
    return None


def all_unmapped(name: str, counts: Counts, names: EventSettings) -> InputError | None:
    """No row has a type that is learned."""
    if counts.events or not counts.skipped or not all(UNMAPPED in reason for reason in +counts.skips):
        return None
    found = ", ".join(
        f"{reason.partition(': ')[2]} ({count:,})" for reason, count in counts.skips.most_common()
    )
    return InputError(
        f"{name}: no row has a type in events.weights ({', '.join(names.weights)}). The column "
        f"{names.type!r} holds {found}. Give weights to the types to learn."
    )


def ambiguous_dates(name: str, evidence: Counter[str]) -> InputError:
    """Nothing settles whether the day or the month comes first."""
    problem = "every date fits both day-first and month-first"
    if evidence["day_first"]:
        problem = f"{evidence['day_first']:,} dates are day-first and {evidence['month_first']:,} month-first"
    return InputError(f'{name}: {problem}. Set events.time_format, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M".')


def serial_days(name: str, tally: Tally, earliest: float) -> InputError | None:
    """The times could all be a spreadsheet's days, and the log's `earliest` other time is not in 1970."""
    if not tally.serial or earliest < 365 * MICROSECONDS_A_DAY:
        return None
    return InputError(
        f"{name}: the times look like a spreadsheet's day numbers. Set events.time_format to "
        '"excel" if they are, or to "unix" if they are seconds since 1970.'
    )


def oversized_baskets(counts: Counts, share: float) -> InputError | None:
    """More than `share` of the rows are in baskets past the limit."""
    rows = counts.rejections[OVERSIZED]
    if rows <= share * (rows + counts.events):
        return None
    return InputError(f"{rows:,} rows are in a {OVERSIZED}. Nothing was committed.")


def rewritten(name: str, earliest: int, replaced: Source | None) -> InputError | None:
    """A file has a learned name and other content, and is no rotated log that goes on in time."""
    if not replaced or replaced.latest is None or earliest >= replaced.latest:
        return None
    start, end = _shown(earliest), _shown(replaced.latest)
    return InputError(
        f"{name} has changed since it was learned, and not just by growing: its events start at {start}, "
        f"and the learned ones reach {end}. Put the new rows in a file with another name; with events.id, "
        "that file may repeat old ones. To replace what was learned, use `streamrec rollback` or a new store."
    )


def repeated(name: str, other: str, share: float, span: tuple[int, int]) -> InputError:
    """A new source holds rows that others hold."""
    return InputError(
        f"{name} {'mostly' if share > 0.5 else 'partly'} repeats rows that are already in {other}, from "
        f"about {_shown(span[0])} to {_shown(span[1])}, and they would count twice. Give only the rows that "
        "are new, or name a column with a unique id for each row as events.id, so that repeated rows are "
        "dropped as duplicates."
    )


def perhaps_repeated(name: str, other: str, span: tuple[int, int]) -> str:
    """A note on repeated rows that are too few to refuse a source for."""
    return (
        f"{name} has a few rows that are also in {other}, from about {_shown(span[0])} to {_shown(span[1])}. "
        "They count as events of their own. Exports without events.id should not overlap."
    )


def _shown(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1e6, UTC):%F %T}"


def _rejections(headline: str, tally: Tally, remedy: str = "") -> InputError:
    reasons = "".join(f"\n{line}" for line in reason_lines(tally.counts.rejections, tally.examples))
    return InputError(
        f"{headline}, so nothing was committed:{reasons}\nCorrect the settings or the rows.{remedy}"
    )
