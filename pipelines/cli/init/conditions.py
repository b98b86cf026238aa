"""Proposals of one condition on one column, each tried on the sample."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.conditions import folded, read_conditions
from streamrec.pipelines.cli.init.choices import Choice, rows_with
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.settings_file import toml_key
from streamrec.rows.matching import matching_rows
from streamrec.rows.times import UNREADABLE, read_times
from streamrec.rows.values import as_flags

YES = ("true", "yes", "1")

_MOST_FLAG_SPELLINGS = 6
_EFFECTS = {
    "shown": "each says that the item was shown",
    "dismissed": "each says that the user does not want the item",
}
_UNTIL_ANSWERED = {
    "keep": "Those rows are learned; to leave some out",
    "dismissed": "All rows are learned as choices; to mark those that are not",
    "available": "Such items are listed; to hide them",
}
_NO_DATES = ("0000-00-00", "0001-01-01", "1970-01-01")


def matching(sample: Sample, name: str, condition: object) -> np.ndarray:
    """Whether each row meets a condition on a column."""
    return matching_rows(sample.columns, read_conditions("condition", {name: condition}), sample.rows)


def requiring(sample: Sample, key: str, name: str, condition: object, rows: str) -> Choice:
    """A condition of the setting `key`, which rows must meet. `rows` describes those that do not."""
    failing = ~matching(sample, name, condition)
    return Choice(key, condition, [name], remark=rows, left_out=failing, entry=name)


def selecting(log: Sample, key: str, name: str, condition: Any, rows: str = "") -> Choice:
    """A condition of `shown` or `dismissed`. `rows` describes those that meet it, unless it lists values."""
    remark = f"{rows or rows_with(name, condition)}; {_EFFECTS[key]}"
    return Choice(key, condition, [name], remark=remark, left_out=matching(log, name, condition), entry=name)


def barring(
    sample: Sample, key: str, name: str, seen: Sequence[str], later: Iterable[str] = ()
) -> list[Choice]:
    """A condition against some values of the sample, and some that a later export may bring."""
    barred = [*seen, *(value for value in dict.fromkeys(later) if folded(value) not in map(folded, seen))]
    if not barred:
        return []
    rows = rows_with(name, seen) if seen else f"{rows_with(name, barred[:1])} or the like"
    return [requiring(sample, key, name, {"not": barred}, rows)]


def without_date(sample: Sample, key: str, name: str, may_be_empty: bool) -> Choice | None:
    """The condition that a column of dates has none, or None if it holds something else."""
    values = list(sample.values(name))
    blanks = [value for value in values if value.startswith(_NO_DATES) or value in ("NaT", "-", "0")]
    dates = pa.array([value for value in values if value not in blanks][:500], pa.string())
    if "1" in values or not (len(dates) or may_be_empty):
        return None
    if (read_times([dates], None, "UTC").values == UNREADABLE).any():
        return None
    return requiring(sample, key, name, ["", *blanks] if blanks else "", f"rows that have a {name!r}")


def flags_of(values: Sequence[str]) -> dict[str, bool] | None:
    """Whether each value says yes, or None if they are not all flags."""
    flags = as_flags(pa.array(values, pa.string())).fill_null(0).to_numpy()
    if len(values) > _MOST_FLAG_SPELLINGS or np.isnan(flags).any():
        return None
    return dict(zip(values, map(bool, flags)))


def asking(key: str, name: str, question: str, example: str) -> Choice:
    """A question about a column that may call for a condition of the setting `key`, such as the `example`."""
    remedy = f"{_UNTIL_ANSWERED[key]}, set a condition such as {key}.{toml_key(name)} = {example}"
    return Choice(key, None, [name], remark=f"{question} {remedy}", entry=name)
