"""A proposal as a settings file, and as a table to check it by."""

import json
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.cli.init.catalogues import propose_items, propose_items_in_log, propose_users
from streamrec.pipelines.cli.init.exclusions import propose_keep
from streamrec.pipelines.cli.init.joins import join_tables
from streamrec.pipelines.cli.init.layouts import require_header, reshape, restore_zeros, split_fields
from streamrec.pipelines.cli.init.logs import propose_events, room_for_gaps
from streamrec.pipelines.cli.init.queries import Query
from streamrec.pipelines.cli.init.samples import Choice, Sample, take_sample
from streamrec.settings import read_settings

_WIDTH = 120
_REMARKS = {
    "path": "a file, folder, glob or URL",
    "user": "who chose",
    "columns": "the file has no header",
    "visitor": "stands in where user is empty; a row with both links them",
    "item": "what they chose",
    "time": 'in UTC unless it has an offset, or timezone = "Europe/Berlin" says otherwise',
    "basket": "a user's rows with one value were chosen together",
    "order": "breaks ties in time",
    "id": "no two rows have the same",
    "type": "what kind of event a row is",
    "amount": "a row's money, for experiments",
    "parent": "variants share one, and a list holds one variant of each",
    "per_file": "the query runs on each file alone, so exports may overlap",
    "text": "learned as words",
    "available": "false hides an item from every list",
    "name": "shown beside the id",
}


@dataclass
class Proposal:
    """The choices for each section, and the sample that they rest on."""

    store: str
    sections: dict[str, tuple[Sample, list[Choice]]]

    def text(self) -> str:
        """The settings file."""
        lines = [
            "# Settings for streamrec. Paths start at this file's folder.",
            f"store = {_toml(self.store)}",
        ]
        for section, (_, choices) in self.sections.items():
            lines += ["", f"[{section}]"]
            lines += [line for choice in choices for line in _lines(choice)]
        return "\n".join(lines) + "\n"

    def rows(self) -> list[tuple[str, str, str, str]]:
        """Each chosen column: its setting, its name, some of its values, and the other candidates."""
        return [
            (
                "" if place else f"{section}.{choice.key}",
                name,
                ", ".join(_cut(text) for text in sample.examples(name)),
                "" if place else ", ".join(choice.others),
            )
            for section, (sample, choices) in self.sections.items()
            for choice in choices
            for place, name in enumerate(choice.columns)
        ]

    def omissions(self) -> list[str]:
        """What will not be learned, and how much of the sample that is."""
        sample, choices = self.sections["events"]
        found = [(c.left_out, c.remark) for c in choices if c.left_out is not None and c.left_out.any()]
        if not found:
            return [f"It leaves out none of the sample's {sample.rows:,} rows."]
        total = np.any([rows for rows, _ in found], axis=0).sum()
        reasons = [f"{rows.sum():>8,} {remark}" for rows, remark in found]
        return [f"It leaves out {total:,} of the sample's {sample.rows:,} rows:", *reasons]

    def doubts(self) -> list[str]:
        """What the user may have to settle."""
        choices = [choice for _, each in self.sections.values() for choice in each]
        return [f"{c.key}: {c.remark}." for c in choices if c.value is None or c.remark.startswith("check")]

    def steps(self) -> list[str]:
        """What the queries do."""
        choices = [choice for _, each in self.sections.values() for choice in each]
        return [f"A query {choice.remark}." for choice in choices if choice.key == "query"]


def propose(
    log: str,
    out: Path,
    given: Mapping[str, str],
    *,
    items: str | None = None,
    users: str | None = None,
    joins: Sequence[str] = (),
    columns: Sequence[str] = (),
    encoding: str = "utf-8",
) -> Proposal:
    """Settings to be written to `out`. `given` holds the columns that the user has named, by role."""
    paths = [log, items or log, users or log, *joins]
    events = {"user": "user", "item": "item", "time": "time", "encoding": encoding, "columns": columns}
    settings = read_settings({"store": "store", "events": {"path": paths, **events}})
    log, catalogue, people, *others = settings.events.path
    query = Query("events", log, events | {"columns": ()}, _sample(log, encoding))
    split_fields(query, _relative(log, out), columns)
    if query.steps:
        columns = ()  # the query names them
    elif columns:
        query = Query("events", log, events, _sample(log, encoding, columns))
    else:
        require_header(list(query.sample.columns), query.sample.name)
    for other in others:
        join_tables(query, other, _relative(other, out), _sample(other, encoding))
    sample = reshape(query, given)
    choices = propose_events(sample, given)
    user, item = (next(c.columns[0] for c in choices if c.key == key) for key in ("user", "item"))

    described: list[Choice] = []
    table = _sample(catalogue, encoding) if items else sample
    if items:
        described = propose_items(table, sample, item)
        padded = Query("items", catalogue, events | {"columns": ()}, table)
        restore_zeros(padded, described[0].columns[0], sample, item)
        described = [Choice("path", _relative(catalogue, out)), *described, *padded.choices(table.used)]
    choices += propose_keep(sample, item, _names(table, described, item))
    described = described or propose_items_in_log(sample, item)
    if not any(choice.key == "max_rejected" for choice in choices):
        choices += room_for_gaps(sample, choices)

    source = [Choice("path", _relative(log, out))]
    source += [Choice("columns", list(columns))] * bool(columns)
    source += [Choice("encoding", encoding)] * (encoding != "utf-8")
    used = {name for choice in choices + described for name in choice.columns}
    sections = {"events": (sample, source + choices + query.choices(used))}
    if described:
        sections["items"] = table, described
    if users:
        table = _sample(people, encoding)
        sections["users"] = (
            table,
            [Choice("path", _relative(people, out)), *propose_users(table, sample, user)],
        )
    return Proposal(f"{'shop' if out.stem == 'streamrec' else out.stem}.store", sections)


def write_new(out: Path, text: str, force: bool) -> None:
    """Write a settings file. Only `force` replaces one."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with open(out, "w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if out.is_file() and not force:
            raise SettingsError(
                f"{out} already exists. Choose another with --out, or pass --force."
            ) from None
        raise SettingsError(f"Cannot write {out}: {error.strerror}. Choose another with --out.") from None


def _names(table: Sample, described: Sequence[Choice], item: str) -> dict[str, str]:
    """The items' names by their ids, from the catalogue or else from the log."""
    columns = {choice.key: choice.columns[0] for choice in described if choice.columns}
    names = [columns["name"]] if "name" in columns else [] if described else table.named("name")
    if not names:
        return {}
    pairs = pa.table(
        [table.texts[columns.get("id", item)], table.texts[names[0]]], ["id", "name"]
    ).drop_null()
    counts = pairs.group_by(["id", "name"], use_threads=False).aggregate([([], "count_all")])
    commonest_last = counts.sort_by("count_all").to_pydict()
    return dict(zip(commonest_last["id"], commonest_last["name"]))


def _sample(path: str, encoding: str, columns: Sequence[str] = ()) -> Sample:
    try:
        return take_sample(path, encoding, header=columns)
    except InputError as error:
        if "`encoding`" in str(error):
            raise InputError(f"{error} Here, pass it as --encoding NAME.") from None
        raise


def _relative(path: str, out: Path) -> str:
    """A path from the settings' folder if it lies near, so that the two can move together."""
    relative = path if "://" in path else os.path.relpath(path, out.absolute().parent)
    if relative.startswith(os.path.join("..", "..", "")):
        return path
    return os.path.join(".", relative) if relative.startswith("~") else relative


def _lines(choice: Choice) -> list[str]:
    """A setting with its comment, which stands above it if the two are long."""
    remark = choice.remark or _REMARKS.get(choice.key, "")
    if choice.left_out is not None:
        remark = f"leaves out {remark} ({choice.left_out.sum():,} in the sample)"
    others = f"or {', '.join(map(_toml, choice.others))}" if choice.others else ""
    remark = _printable("; ".join(filter(None, [remark, others])))
    key = f"{choice.key}.{_key(choice.entry)}" if choice.entry else choice.key
    line = f"# {key}" if choice.value is None else f"{key} = {_toml(choice.value)}"
    text = str(choice.value)
    if choice.key == "query" and "'''" not in text and text.replace("\n", "").isprintable():
        line = f"{key} = '''\n{text}\n'''"
    if len(beside := f"{line:<32}  # {remark}") <= _WIDTH and "\n" not in line:
        return [beside if remark else line]
    return [*(f"# {part}" for part in textwrap.wrap(remark, _WIDTH - 2)), line]


def _toml(value: object) -> str:
    """A value on one line, with every character that does not print spelled out."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(inner)}' for key, inner in value.items())} }}"
    return _printable(json.dumps(value, ensure_ascii=False))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _cut(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= 25 else f"{text[:22]}..."
