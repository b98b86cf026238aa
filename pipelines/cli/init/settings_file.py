"""Choices as the lines of a settings file, each with a comment."""

import json
import re
import textwrap
from pathlib import Path

from streamrec.errors import SettingsError
from streamrec.pipelines.cli.init.choices import Choice

_WIDTH = 120
_REMARKS = {
    "path": "a file, folder, glob or URL",
    "user": "who chose",
    "columns": "the file has no header",
    "visitor": "stands in where user is empty; a row with both links them",
    "item": "what they chose",
    "time": 'in UTC unless it has an offset, or timezone = "Europe/Berlin" says otherwise',
    "updated": "of two versions of a line, the later stands",
    "basket": "a user's rows with one value were chosen together",
    "order": "breaks ties in time",
    "id": "no two rows have the same",
    "type": "what kind of event a row is",
    "amount": "a row's money, for reports and experiments",
    "passed_over": "the items that were shown beside it",
    "parent": "variants share one, and a list holds one variant of each",
    "per_file": "the query runs on each file alone, so exports may overlap",
    "text": "learned as words",
    "fields": "for conditions only",
    "name": "shown beside the id",
}


def lines_of(choice: Choice) -> list[str]:
    """A setting with its comment, which stands above it if the two are long."""
    remark = choice.remark or _REMARKS.get(choice.key, "")
    if choice.left_out is not None:
        remark = f"leaves out {remark} ({choice.left_out.sum():,} in the sample)"
    doubt = f"check it: {choice.doubt}" if choice.doubt else ""
    others = f"or {', '.join(map(toml, choice.others))}" if choice.others else ""
    remark = _printable("; ".join(filter(None, [remark, doubt, others])))
    key = f"{choice.key}.{toml_key(choice.entry)}" if choice.entry else choice.key
    line = f"# {key}" if choice.value is None else f"{key} = {toml(choice.value)}"
    text = str(choice.value)
    if choice.key == "query" and "'''" not in text and text.replace("\n", "").isprintable():
        line = f"{key} = '''\n{text}\n'''"
    if len(beside := f"{line:<32}  # {remark}") <= _WIDTH and "\n" not in line:
        return [beside if remark else line]
    return [*comment(remark), line]


def comment(text: str) -> list[str]:
    """The lines of a comment."""
    return [f"# {part}" for part in textwrap.wrap(_printable(text), _WIDTH - 2)]


def toml(value: object) -> str:
    """A value on one line, with every character that does not print spelled out."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml(inner)}' for key, inner in value.items())} }}"
    return _printable(json.dumps(value, ensure_ascii=False))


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


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml(name)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
