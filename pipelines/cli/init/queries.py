"""A query that is put together step by step, each step being tried on the start of the files."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.pipelines.cli.init.choices import Choice
from streamrec.pipelines.cli.init.samples import ROWS, Sample
from streamrec.pipelines.reading.nesting import flattened
from streamrec.pipelines.reading.sql.places import file_query
from streamrec.pipelines.reading.sql.quoting import quoted
from streamrec.rows.columns import Subject, folded, whole
from streamrec.settings import read_settings

# A step's SQL, given the columns that the settings name. They are None while it is only being tried.
Select = str | Callable[[Collection[str] | None], str]


class QueryStep(NamedTuple):
    name: str  # of its rows, for the next step
    select: Select
    remark: str


@dataclass
class QueryBuilder:
    """The steps that turn the files at `path` into `sample`. `events` holds the settings for reading them."""

    subject: Subject
    path: str
    events: Mapping[str, Any]
    sample: Sample
    steps: list[QueryStep] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)  # columns that a step has replaced with better ones
    read: set[str] = field(default_factory=set)  # columns that a step makes use of, and that stay
    ignored: list[str] = field(default_factory=list)  # fields within cells that no step takes out
    line_id: str = ""  # the column that a step has made of each event's id and its item's place
    nested: bool = False  # the files hold lists or records
    names_files: bool = False  # a step reads a file by its name

    @property
    def rows(self) -> str:
        """The table from which the next step selects."""
        return self.steps[-1].name if self.steps else self.subject

    @property
    def header(self) -> list[str]:
        """The columns of that table, with each record as one."""
        return self._tried.column_names

    def add(self, name: str, select: Select, remark: str = "", hiding: Iterable[str] = ()) -> None:
        """Take a step, and sample its rows."""
        if not self.steps:
            self.nested = any(map(pa.types.is_nested, self._tried.schema.types))
        taken = sum(step.name.rstrip("0123456789") == name for step in self.steps)
        self.steps.append(QueryStep(f"{name}{taken + 1}" if taken else name, select, remark))
        self.hidden.update(hiding)
        vars(self).pop("_tried", None)
        table = flattened(self._tried)
        columns = {name: whole(table[name]) for name in table.column_names if name not in self.hidden}
        self.sample = replace(self.sample, columns=columns, holder="")

    def add_columns(self, step: str, columns: list[str], remark: str, hiding: Iterable[str]) -> None:
        """Take a step that adds columns, each given in SQL with its name."""
        self.add(step, select(["*", *columns], f"from {self.rows}"), remark, hiding)

    def replace_column(self, step: str, name: str, sql: str, remark: str) -> None:
        """Take a step that gives a column other values."""
        self.add(step, f"select * replace ({sql} as {quoted(name)})\nfrom {self.rows}", remark)

    def column(self, name: str) -> str:
        """One of the sample's columns in SQL. `a.b` may be a record's field, or a name with a dot."""
        return self._fields()[folded(name)][0]

    def kind(self, name: str) -> pa.DataType:
        """The type that a column has in SQL."""
        return self._fields()[folded(name)][1]

    def text(self, name: str) -> str:
        """One of the sample's columns in SQL, as text."""
        return self.column(name) if pa.types.is_string(self.kind(name)) else f"{self.column(name)}::varchar"

    def number(self, name: str) -> str:
        """One of the sample's columns in SQL, as a number or null."""
        return f"try_cast({self.column(name)} as double)"

    def fresh(self, name: str) -> str:
        """A name for a new column."""
        taken = set(map(folded, self.header))
        while folded(name) in taken:
            name += "_"
        return name

    def choices(self, used: Collection[str]) -> list[Choice]:
        """The setting `query`, if there is a step."""
        if not self.steps:
            return []
        remark = "; ".join(dict.fromkeys(step.remark for step in self.steps if step.remark))
        query = Choice("query", self._sql(used), remark=remark)
        # A file of JSON may lack a field that others have, and a query on it alone would then fail.
        if self.names_files or self.nested or self.subject != "events":
            return [query]
        return [Choice("per_file", True), query]

    def unused(self, used: Collection[str]) -> list[str]:
        """The columns that neither a step nor the settings make use of."""
        taken = {*used, *self.read, self.sample.holder}
        return [name for name in (*self.sample.columns, *self.ignored) if name not in taken]

    def _sql(self, used: Collection[str] | None) -> str:
        *earlier, last = (
            step.select if isinstance(step.select, str) else step.select(used) for step in self.steps
        )
        tables = [f"{step.name} as (\n{select}\n)" for step, select in zip(self.steps, earlier)]
        return f"with {', '.join(tables)}\n{last}" if tables else last

    @cached_property
    def _tried(self) -> pa.Table:
        source = {
            "path": self.sample.files or self.path,
            "query": self._sql(None) if self.steps else f"from {self.subject}",
        }
        sections: dict[str, Any] = {"events": self.events}
        sections[self.subject] = {**sections.get(self.subject, {}), **source}
        settings = read_settings({"store": "store", **sections})
        return file_query(settings, self.subject).sample(ROWS, settings.events.encoding)

    def _fields(self) -> dict[str, tuple[str, pa.DataType]]:
        def within(fields: Iterable[pa.Field], *outer: str) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
            for each in fields:
                yield (*outer, each.name), each.type
                if pa.types.is_struct(each.type):
                    yield from within(each.type, *outer, each.name)

        return {
            folded(".".join(path)): (".".join(map(quoted, path)), kind)
            for path, kind in within(self._tried.schema)
        }


def select(parts: Iterable[str], rest: str) -> str:
    """A statement with a line for each part."""
    return "select " + ",\n  ".join(parts) + f"\n{rest}"
