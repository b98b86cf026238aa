"""A query that is put together step by step, each step being tried on the start of the files."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.pipelines.cli.init.samples import ROWS, Choice, Sample
from streamrec.pipelines.reading.nesting import flattened
from streamrec.pipelines.reading.sql.places import file_query
from streamrec.pipelines.reading.sql.quoting import quoted
from streamrec.rows.columns import Subject, folded, whole
from streamrec.settings import read_settings
from streamrec.settings.queries import mentions

# A step's SQL, given the columns that the settings name. They are None while it is only being tried.
Select = str | Callable[[Collection[str] | None], str]


class Step(NamedTuple):
    name: str  # of its rows, for the next step
    select: Select
    remark: str


@dataclass
class Query:
    """The steps that turn the files at `path` into `sample`. `events` holds the settings for reading them."""

    subject: Subject
    path: str
    events: Mapping[str, Any]
    sample: Sample
    steps: list[Step] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)  # columns that a step has replaced with better ones
    nested: bool = False  # the files hold lists or records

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
        self.nested |= not self.steps and any(map(pa.types.is_nested, self._tried.schema.types))
        taken = sum(step.name.rstrip("0123456789") == name for step in self.steps)
        self.steps.append(Step(f"{name}{taken + 1}" if taken else name, select, remark))
        self.hidden.update(hiding)
        vars(self).pop("_tried", None)
        table = flattened(self._tried)
        columns = {name: whole(table[name]) for name in table.column_names if name not in self.hidden}
        self.sample = Sample(self.sample.name, columns, "", self.sample.unnested, self.sample.files)

    def column(self, name: str) -> str:
        """One of the sample's columns in SQL. `a.b` may be a record's field, or a name with a dot."""
        return self._fields()[folded(name)][0]

    def kind(self, name: str) -> pa.DataType:
        """The type that a column has in SQL."""
        return self._fields()[folded(name)][1]

    def text(self, name: str) -> str:
        """One of the sample's columns in SQL, as text."""
        return self.column(name) + "::varchar" * (not pa.types.is_string(self.kind(name)))

    def fresh(self, name: str) -> str:
        """A name for a new column."""
        taken = set(map(folded, self.header))
        while folded(name) in taken:
            name += "_"
        return name

    def choices(self, used: Collection[str]) -> list[Choice]:
        """The setting `query`, if there is a step."""
        remark = "; ".join(step.remark for step in self.steps if step.remark)
        if not self.steps:
            return []
        sql = self._sql(used)
        # A file of JSON may lack a field that others have, and a query on it alone would then fail.
        alone = (
            not any(mention.files for mention in mentions(sql))
            and self.subject == "events"
            and not self.nested
        )
        return [Choice("per_file", True)] * alone + [Choice("query", sql, remark=remark)]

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
