"""A proposal as a settings file, and as a table to check it by."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.cli.init.catalogues import propose_items, propose_items_in_log
from streamrec.pipelines.cli.init.logs import list_of_items, propose_events
from streamrec.pipelines.cli.init.samples import Choice, Sample, take_sample
from streamrec.settings import read_settings

_REMARKS = {
    "path": "a file, folder, glob or URL",
    "user": "who chose",
    "item": "what they chose",
    "time": 'in UTC unless it has an offset, or timezone = "Europe/Berlin" says otherwise',
    "basket": "a user's rows with one value were chosen together",
    "order": "breaks ties in time",
    "quantity": "zero or less is no purchase",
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
            for choice in choices:
                others = f"or {', '.join(map(_toml, choice.others))}" if choice.others else ""
                remark = "; ".join(filter(None, [choice.remark or _REMARKS.get(choice.key), others]))
                line = f"# {choice.key}" if choice.value is None else f"{choice.key} = {_toml(choice.value)}"
                lines.append(f"{line:<32}  # {remark}" if remark else line)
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

    def doubts(self) -> list[str]:
        """What the user may have to settle."""
        choices = [choice for _, each in self.sections.values() for choice in each]
        return [f"{c.key}: {c.remark}." for c in choices if c.value is None or c.remark.startswith("check")]


def propose(log: str, items: str | None, out: Path, encoding: str, given: Mapping[str, str]) -> Proposal:
    """Settings to be written to `out`. `given` holds the columns that the user has named, by role."""
    events = {
        "path": [log, items or log],
        "user": "user",
        "item": "item",
        "time": "time",
        "encoding": encoding,
    }
    log, catalogue = read_settings({"store": "store", "events": events}).events.path
    sample = _sample(log, encoding)
    if holder := list_of_items(sample, given):
        sample = take_sample(log, encoding, holder)
    choices = propose_events(sample, given)
    item = next(str(choice.value) for choice in choices if choice.key == "item")
    choices += [Choice("encoding", encoding)] * (encoding != "utf-8")
    sections = {"events": (sample, [Choice("path", _relative(log, out)), *choices])}
    if items:
        table = _sample(catalogue, encoding)
        sections["items"] = (
            table,
            [Choice("path", _relative(catalogue, out)), *propose_items(table, sample, item)],
        )
    elif described := propose_items_in_log(sample, item):
        sections["items"] = sample, described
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


def _sample(path: str, encoding: str) -> Sample:
    try:
        return take_sample(path, encoding)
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


def _toml(value: object) -> str:
    """A value on one line, with every character that does not print spelled out."""
    if isinstance(value, dict):
        keys = [key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value]
        return f"{{ {', '.join(f'{key} = {_toml(inner)}' for key, inner in zip(keys, value.values()))} }}"
    return "".join(
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False)
    )


def _cut(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= 25 else f"{text[:22]}..."
