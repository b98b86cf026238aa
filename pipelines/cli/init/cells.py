"""JSON objects in a cell, and the step of a query that gives the fields of use columns of their own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.types import meaning_of
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions
from streamrec.pipelines.reading.sql.quoting import literal, quoted
from streamrec.rows.columns import folded

_DEEPEST = 4
_EXAMPLES = 500
_NEEDED = ("user", "item", "time")
_USEFUL = (*_NEEDED, "visitor", "type", "basket", "quantity", "price", "amount", "rating", "item_name")

Path = tuple[str, ...]


def open_objects(query: QueryBuilder, given: Mapping[str, str]) -> None:
    """Take fields out of the cells that have something that the log lacks, or that the user has named."""
    log = query.sample
    for name in [name for name in log.unused() if log.share(name, r'^\{\s*["}]') > 0.5]:
        fields = _fields(log, name)
        labels = {path: ".".join((name, *path)) for path in fields}
        named = [path for path in fields if folded(labels[path]) in map(folded, given.values())]
        if not named and not any(_is_needed(log, labels[path], values) for path, values in fields.items()):
            continue
        taken = [
            path
            for path, values in fields.items()
            if path in named or _is_useful(labels[path]) or _is_needed(log, labels[path], values)
        ]
        cell = f"try_cast({query.column(name)} as json)"
        parts = [
            f"json_extract_string({cell}, {literal(_pointer(path))}) as {quoted(query.fresh(labels[path]))}"
            for path in taken
        ]
        query.ignored += [labels[path] for path in fields if path not in taken]
        query.add_columns("opened", parts, f"takes fields out of the JSON in {name!r}", [name])


def _fields(log: Sample, name: str) -> dict[Path, list[Any]]:
    """The values that a column's first objects have under each path of keys."""
    fields: dict[Path, list[Any]] = {}
    for text in log.examples(name, _EXAMPLES):
        with suppress(ValueError, RecursionError):
            for path, value in _leaves(json.loads(text)):
                fields.setdefault(path, []).append(value)
    return {path: values for path, values in fields.items() if path}


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    else:
        yield path, value


def _is_needed(log: Sample, label: str, values: list[Any]) -> bool:
    if any(is_named(label, role) and not log.named(role) for role in _NEEDED):
        return True
    if mentions(label, "items") and any(isinstance(value, list) for value in values):
        return True
    return is_named(label, "type") and any(meaning_of(str(value)) for value in values)


def _is_useful(label: str) -> bool:
    return is_named(label, *_USEFUL) or bool(mentions(label, "kind"))


def _pointer(path: Path) -> str:
    """A path as a JSON pointer, in which no key needs quotes."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
