"""What the columns of a query's files hold, and SQL functions that read their text as the product does.

The functions are `streamrec_number`, `streamrec_whole`, `streamrec_time` and `streamrec_flag`. Each takes a
cell, and the column's name for the error about a cell of another kind. With the empty name, such a cell is
null. A value that is not text passes through unchanged. `streamrec_words` refuses text that is of numbers or
times.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import duckdb
import numpy as np
import pyarrow as pa

from streamrec.pipelines.reading.sql.quoting import quoted
from streamrec.rows.columns import folded, whole
from streamrec.rows.times import AMBIGUOUS, EARLIEST_UNIX_TIME, UNREADABLE, read_times, settled
from streamrec.rows.values import NULLS, as_flags, as_numbers, as_texts, attribute_text, present, without

# "" is a kind that is not known, and "other" one that text is never read as, such as a list.
Kind = Literal["number", "time", "flag", "interval", "text", "other", ""]

_SAMPLED_CELLS = 2000
_NUMBER = re.compile(r"-?\d{1,7}([.,]\d+)?")
_WHOLE = r"[-+]?\d{1,18}"
_DAY_AND_MONTH = r"^\D*(\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d))"  # in either order
_TYPES: dict[Kind, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER|\d*)|FLOAT\d*|REAL|DOUBLE|(DECIMAL|NUMERIC)(\(.*\))?|BIGNUM",
    "time": r"DATE(TIME)?|TIMESTAMP[\w ]*",
    "flag": r"BOOL(EAN)?",
    "interval": r"INTERVAL",
    "text": r"VARCHAR|TEXT|STRING|JSON",
    "": r"ANY|[A-Z]",  # of a function's argument or result
}
# Each reads text. DuckDB's own cast comes first, since it is far quicker than a call of Python.
_MACROS = {
    "streamrec_number(cell{}, name)": """case
        when isfinite(try_cast(cell as double)) then cast(cell as double)
        when cell is not null then streamrec_read_number(cell, name, false) end""",
    "streamrec_whole(cell{}, name)": f"""case
        when regexp_full_match(cell, '{_WHOLE}') then cast(cell as bigint)
        when cell is not null then cast(streamrec_read_number(cell, name, true) as bigint) end""",
    "streamrec_time(cell{}, name, day_first)": "streamrec_read_time(cell, name, day_first)",
    "streamrec_flag(cell{}, name)": "streamrec_read_flag(cell, name)",
    "streamrec_words(cell{}, name)": "streamrec_read_words(cell, name)",
}


def kind_of_type(name: str) -> Kind:
    """The kind of one of DuckDB's types."""
    return next((kind for kind, form in _TYPES.items() if re.fullmatch(form, name.upper())), "other")


class CellError(Exception):
    """A cell cannot be read as the query uses it."""


class Holding(NamedTuple):
    """What a column or an expression holds."""

    kind: Kind = ""
    typed: bool = False  # it has a type of that kind already, or else it is text that reads as such
    name: str = ""  # of the column
    tables: frozenset[str] = frozenset()  # that have the column
    is_id: bool = False
    whole: bool = False  # every cell is a whole number in plain digits
    iso: bool = False  # every cell is a time in ISO's form
    day_first: bool | None = None
    sorts_either_way: bool = False  # its dates have one order, whether the day or the month comes first


class TimeForm(NamedTuple):
    """How the log writes its times."""

    timezone: str = "UTC"
    time_format: str | None = None
    day_first: bool | None = None  # as earlier files have settled it


class Cells:
    """Describes the columns of some views, and gives their connection the functions.

    DuckDB words an error in a function as it likes, so `fault` keeps the original.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, views: Sequence[str], form: TimeForm) -> None:
        self._connection, self._form = connection, form
        self.fault: CellError | None = None
        self._columns: dict[str, list[tuple[str, str, Kind]]] = {}  # by name: the view, SQL for it, its type
        self._described: dict[str, Holding | None] = {}
        for view in views:
            table = connection.sql(f"from {view}")
            for name, kind in zip(table.columns, table.types):
                for field, cells, inner in _fields(name, f"select {quoted(name)} as cell from {view}", kind):
                    self._columns.setdefault(folded(field), []).append((view, cells, inner))
        self._define_functions()

    def describe(self, name: str) -> Holding | None:
        """What the columns and the records' fields of this name hold; None if the files have none."""
        if folded(name) not in self._described:
            self._described[folded(name)] = self._describe(name) if folded(name) in self._columns else None
        return self._described[folded(name)]

    def kind_of_texts(self, texts: pa.Array) -> Kind:
        """What most of some cells are. A column without values can be read as anything."""
        texts = without(as_texts(texts), NULLS).drop_null()
        if 2 * np.isfinite(as_numbers(texts).to_numpy(zero_copy_only=False)).sum() >= len(texts):
            return "number"
        if 2 * (self._instants(texts, True) != UNREADABLE).sum() >= len(texts):
            return "time"
        return "flag" if np.isfinite(as_flags(texts).to_numpy(zero_copy_only=False)).all() else "text"

    def require_numbers(self, name: str) -> None:
        """Refuse a column of ids that has one which is no number. `NA` is an id like any other."""
        others = f"select cell from {self._texts(name)} where try_cast(cell as double) is null limit 1"
        if found := self._connection.sql(others).fetchall():
            raise CellError(_misfit(name, found[0][0], "a number", "double"))

    def require_one_kind(self, name: str) -> None:
        """Refuse to order by a name under which one table has numbers, say, and another words."""
        columns = self._columns.get(folded(name), [])
        if len(columns) < 2:
            return
        kinds = set()
        for _, cells, kind in columns:
            sample = self._sample(f"(from ({cells}) where cell is not null)")
            if len(sample):
                kinds.add(self.kind_of_texts(sample) if kind == "text" else kind)
        if len(kinds) > 1:
            raise CellError(
                f"it orders by {name}, but several columns have that name and hold different things. Say "
                f"which this one holds, as in cast({name} as double), or as timestamp or varchar."
            )

    def _sample(self, cells: str) -> pa.Array:
        statement = f"select cast(cell as varchar) from {cells} limit {_SAMPLED_CELLS}"
        return whole(self._connection.sql(statement).to_arrow_table()[0])

    def _texts(self, name: str) -> str:
        """A table of the column `cell`, with all the text that stands under a name."""
        parts = [cells for _, cells, kind in self._columns[folded(name)] if kind == "text"]
        return f"(from ({' union all '.join(parts)}) where cell is not null)"

    def _describe(self, name: str) -> Holding:
        columns = self._columns[folded(name)]
        holding = Holding(name=name, tables=frozenset(view for view, _, _ in columns))
        if all(kind != "text" for _, _, kind in columns):
            return holding._replace(kind=columns[0][2], typed=True)
        cells, sql = self._texts(name), self._connection.sql
        holding = holding._replace(kind=self.kind_of_texts(self._sample(cells)))
        if holding.kind == "number":
            tests = (
                rf"bool_and(regexp_full_match(cell, '{_WHOLE}')), bool_or(regexp_full_match(cell, '0\d+'))"
            )
            [(is_whole, is_padded)] = sql(f"select {tests} from {cells}").fetchall()
            return holding._replace(whole=is_whole is not False, is_id=bool(is_padded))
        if holding.kind == "time":
            tests = (
                rf"regexp_extract(cell, '{_DAY_AND_MONTH}', 1), regexp_matches(cell, '^\d{{4}}-\d\d-\d\d')"
            )
            forms = sql(f"select distinct {tests} from {cells}").fetchall()
            dates = pa.array([date for date, _ in forms if date], pa.string())
            day_first, month_first = (read_times([dates], None, "UTC", way) for way in (True, False))
            return holding._replace(
                iso=all(is_iso for _, is_iso in forms),
                day_first=self._day_first(day_first.evidence),
                sorts_either_way=np.array_equal(day_first.values.argsort(), month_first.values.argsort()),
            )
        return holding

    def _day_first(self, evidence: Counter[str]) -> bool | None:
        own = settled(evidence)
        return self._form.day_first if own is None else own

    def _instants(self, texts: pa.Array, day_first: bool | None) -> np.ndarray:
        """Cells as microseconds: in the log's `time_format`, or else in any known form."""
        timezone, time_format, _ = self._form
        times = np.full(len(texts), UNREADABLE)
        if time_format:
            times = read_times([texts], time_format, timezone).values.copy()
            if "%d" in time_format and "%m" in time_format:
                day_first = time_format.index("%d") < time_format.index("%m")
        left = np.flatnonzero((times == UNREADABLE) & present(texts))
        if len(left):
            read = read_times([texts.take(left)], None, timezone, day_first)
            times[left] = read.values
            if day_first is None and read.evidence["ambiguous"]:  # a batch's neighbours must not decide
                either, other = (read_times([texts.take(left)], None, timezone, way) for way in (True, False))
                times[left[either.values != other.values]] = AMBIGUOUS
        return times

    def _define_functions(self) -> None:
        functions: dict[str, tuple[Any, list[str], str]] = {
            "number": (self._read_number, ["BOOLEAN"], "DOUBLE"),
            "time": (self._read_time, ["BOOLEAN"], "TIMESTAMPTZ"),
            "flag": (self._read_flag, [], "BOOLEAN"),
            "words": (self._read_words, [], "VARCHAR"),
        }
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        for name, (function, further, result) in functions.items():
            arguments: Any = ["VARCHAR", "VARCHAR", *further]
            self._connection.create_function(f"streamrec_read_{name}", function, arguments, result, **options)
        for head, body in _MACROS.items():
            typed = head.format("").partition("(")[2]
            self._connection.execute(f"create macro {head.format(' varchar')} as {body}, ({typed} as cell")

    def _read_number(
        self, cells: pa.ChunkedArray, name: pa.ChunkedArray, only_whole: pa.ChunkedArray
    ) -> pa.Array:
        read = as_numbers(texts := _values(cells))
        numbers = read.to_numpy(zero_copy_only=False)
        fitting = np.isfinite(numbers)
        if only_whole[0].as_py():
            fitting &= numbers == np.round(numbers)
        self._refuse(texts, present(read) & ~fitting, name, "a number", "double")
        return pa.array(numbers, mask=~fitting)

    def _read_time(
        self, cells: pa.ChunkedArray, name: pa.ChunkedArray, day_first: pa.ChunkedArray
    ) -> pa.Array:
        times = self._instants(texts := _values(cells), day_first[0].as_py())
        if (times == AMBIGUOUS).any():
            cell = texts.filter(times == AMBIGUOUS)[0].as_py()
            self._fail(
                f'{cell!r} fits both day-first and month-first. Set events.time_format, such as "%d/%m/%Y".'
            )
        early = texts.filter((times != UNREADABLE) & (np.abs(times.astype(float)) < EARLIEST_UNIX_TIME))
        numbers = [] if self._form.time_format else list(filter(_NUMBER.fullmatch, early.to_pylist()))
        if numbers:
            self._fail(
                f'{numbers[0]!r} is too small for a Unix time. Set events.time_format, to "excel" if it is a '
                "spreadsheet's day number."
            )
        self._refuse(texts, present(texts) & (times == UNREADABLE), name, "a time", "timestamptz")
        return pa.array(times, pa.timestamp("us", "UTC"), mask=times == UNREADABLE)

    def _read_flag(self, cells: pa.ChunkedArray, name: pa.ChunkedArray) -> pa.Array:
        read = as_flags(texts := _values(cells))
        flags = read.to_numpy(zero_copy_only=False)
        self._refuse(texts, present(read) & np.isnan(flags), name, "true or false", "boolean")
        return pa.array(flags == 1, mask=np.isnan(flags))

    def _read_words(self, cells: pa.ChunkedArray, name: pa.ChunkedArray) -> pa.Array:
        """Text that is about to be compared as such, unless it is of numbers or times."""
        texts = _values(cells).drop_null()
        if len(texts) and (kind := self.kind_of_texts(texts)) in ("number", "time"):
            self._fail(
                f"it is not clear whether text such as {texts[0].as_py()!r} is to be compared as a {kind}. "
                "Cast one side of the comparison, as in cast(x as double)."
            )
        return whole(cells)

    def _refuse(
        self, texts: pa.Array, misfits: np.ndarray, name: pa.ChunkedArray, kind: str, cast: str
    ) -> None:
        """Raise for the first misfit, unless it only marks a missing value, as a spreadsheet's error does."""
        if not name[0].as_py():
            return
        for cell in texts.filter(misfits).unique().to_pylist():
            if attribute_text(cell):
                self._fail(_misfit(name[0].as_py(), cell, kind, cast))

    def _fail(self, message: str) -> NoReturn:
        self.fault = CellError(message)
        raise self.fault


def _values(cells: pa.ChunkedArray) -> pa.Array:
    return without(as_texts(whole(cells)), NULLS)


def _misfit(name: str, cell: str, kind: str, cast: str) -> str:
    return (
        f"it uses {name} as {kind}, but that holds {cell[:100]!r}. Correct the cell, or write "
        f"try_cast({name} as {cast}), which makes such cells null."
    )


def _fields(name: str, cells: str, kind: Any) -> Iterator[tuple[str, str, Kind]]:
    """A column and the fields within it: each one's name, SQL for its cells, and the kind of its type."""
    if kind.id == "list":
        for field in _fields(name, f"select unnest(cell) as cell from ({cells})", kind.children[0][1]):
            yield field if field[0] != name else (name, cells, "other")
    elif kind.id == "struct":
        yield name, cells, "other"
        for field, inner in kind.children:
            yield from _fields(field, f"select cell.{quoted(field)} as cell from ({cells})", inner)
    else:
        yield name, cells, kind_of_type(str(kind))
