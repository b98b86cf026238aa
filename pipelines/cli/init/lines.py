"""Exports that have several items in a row, and the steps of a query that give each a row of its own."""

import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.choices import listing
from streamrec.pipelines.cli.init.queries import QueryBuilder, select
from streamrec.pipelines.cli.init.roles import item_columns
from streamrec.pipelines.cli.init.samples import Sample, take_sample
from streamrec.pipelines.cli.init.vocabulary import hints, is_named, mentions, rank, words
from streamrec.pipelines.reading.sql.quoting import literal, quoted
from streamrec.rows.columns import folded

_RECORDS = r'^\[\s*"?\{'
_PACKED = r"^([\w ]+)[:=].*?([|;,]) ?[\w ]+[:=]"  # name:Oak Hook|sku:A1; its first key, and its separator
_COUNTED = r"(?i)(^|[,;|\n] *)\d+ ?[x×] .*[,;|\n] *\d+ ?[x×] |[ (][x×] ?\d+\)? *[,;|\n].*[ (][x×] ?\d+\)?$"


def split_lines(query: QueryBuilder, given: str) -> None:
    """Take the steps, or else sample a list that the readers unnest by themselves.

    `given` is the item's column, if the user has named it.
    """
    named = next((name for name in query.sample.columns if given and folded(name) == folded(given)), "")
    if listed := _records(query, given):
        query.sample = listed
    elif named:
        _listed(query, named)
    else:
        _numbered(query)
        if not _packed(query):
            _listed(query, "")


def _records(query: QueryBuilder, given: str) -> Sample | None:
    """Events that list their items as records. Gives a new sample where the readers need no query."""
    log = query.sample
    for holder in sorted(log.unused(), key=lambda name: not mentions(name, "items")):
        if log.share(holder, _RECORDS) == 0 or (given and folded(given.rpartition(".")[0]) != folded(holder)):
            continue
        listing_rows = log.among(holder, [text for text in log.values(holder) if re.match(_RECORDS, text)])
        outer = [name for name in log.named("item") if name != holder and not given]
        if any(log.has(name)[listing_rows].mean() > 0.5 for name in outer):
            continue
        if not outer and not query.steps and not _has_repeats(log, holder, listing_rows):
            inner = take_sample(query.path, query.events["encoding"], holder, query.events.get("columns", ()))
            if any(name.startswith(f"{holder}.") for name in inner.columns):
                found = item_columns(inner)
                if not given and not any(_is_item(holder, name) for name in found):
                    continue
                if given or not any((inner.has(name) & ~inner.has(found[0])).any() for name in found):
                    return inner
        if _unnest_records(query, holder, outer):
            break
    return None


def _has_repeats(log: Sample, holder: str, listing_rows: np.ndarray) -> bool:
    """Whether an event with an id came twice. Only a query can give its items ids that show that."""
    if not log.named("event_id"):
        return False
    names = [holder, *log.named("time")[:1], *log.named("user")[:1], *log.named("type")[:1]]
    codes = [log.codes(name)[listing_rows] + 1 for name in names]
    return bool(np.unique(codes, axis=1).shape[1] < listing_rows.sum())


def _is_item(holder: str, field: str) -> bool:
    return is_named(field, "item") or (bool(mentions(holder, "items", "product")) and is_named(field, "key"))


def _unnest_records(query: QueryBuilder, holder: str, outer: list[str]) -> bool:
    """Give each record a row. Events without a list, such as views, may name their one item in `outer`."""
    log, cells, kind = query.sample, query.column(holder), query.kind(holder)
    if pa.types.is_list(kind):
        fields = [field.name for field in kind.value_type] if pa.types.is_struct(kind.value_type) else []
    else:  # JSON in a cell
        shape: dict[str, str] = {}
        for text in log.examples(holder, 500):
            with suppress(ValueError, TypeError, RecursionError):
                shape |= {key: "VARCHAR" for record in json.loads(text) for key in dict(record)}
        fields, cells = list(shape), f"from_json(try_cast({cells} as json), {literal(json.dumps([shape]))})"
    if not (keys := [field for field in fields if _is_item(holder, field)]):
        return False
    log.unnested = True
    line = query.fresh("line")
    added = [f"{_each(cells)} as {quoted(line)}"]
    if event_id := log.best_named("event_id"):  # so that an event which comes twice counts once
        places = f"unnest(range(greatest(len({cells}), 1)))"
        query.read.add(event_id)
        query.line_id = query.fresh("event_line_id")
        added.append(f"{query.text(event_id)} || '/' || {places} as {quoted(query.line_id)}")
    query.add_columns("lines", added, f"gives each item in {holder!r} a row", [holder])
    _merge_with_single_items(query, log, line, fields, keys, outer)
    return True


def _merge_with_single_items(
    query: QueryBuilder, log: Sample, line: str, fields: list[str], keys: list[str], outer: list[str]
) -> None:
    """Give the item, and each thing said of it, one column, whether the event lists records or not.

    `line` holds the record, which has these `fields`. Of them, the `keys` may be the item's id.
    """

    def last(name: str) -> tuple[str, ...]:
        return words(name.rpartition(".")[2])

    own = next((name for name in outer if last(name) in map(words, keys)), outer[0] if outer else "")
    key = min(keys, key=lambda field: (words(field) != last(own), rank(field, "key") or 0))
    beside = [name for name in log.unused() if name.rpartition(".")[0] == own.rpartition(".")[0]]
    single = [name for name in beside if own and not (log.has(name) & ~log.has(own)).any()]
    twins = {field: name for field in fields for name in single if last(name) == words(field)} | {key: own}
    parts, hidden = [], []
    for field, name in twins.items():
        both = [f"{line}.{field}", name] if name else [f"{line}.{field}"]
        merged = query.fresh("item_id" if field == key else f"item_{field}")
        parts.append(f"coalesce({', '.join(map(query.text, both))}) as {quoted(merged)}")
        hidden += both
    remark = f"takes the item from {own!r} where there is no list" if own else ""
    query.add_columns("merged", parts, remark, hidden)


def _numbered(query: QueryBuilder) -> None:
    """An order in one row, with its items in columns such as sku_1, qty_1, sku_2, qty_2."""
    log = query.sample
    families: dict[tuple[str, str], list[str]] = {}
    for name in log.columns:
        if found := re.fullmatch(r"(\D+)\d+(\D*)", name):
            families.setdefault((found[1], found[2]), []).append(name)
    labels = {family: _label(*family) for family in families}
    items = [each for each, label in labels.items() if is_named(label, "item") or hints(label, "item")]
    items = [each for each in items if len(families[each]) > 1]
    if log.named("item") or not items:
        return
    alike = [
        each
        for each, label in labels.items()
        if len(families[each]) == len(families[items[0]])
        and (mentions(label, "item") or is_named(label, "quantity", "price", "amount", "name"))
    ]
    names = {each: quoted(query.fresh(labels[each])) for each in alike}
    patterns = {each: literal(r"^{}\d+{}$".format(*map(_escaped, each))) for each in alike}
    parts = [f"unnest(list_value(*columns({patterns[each]}))) as {name}" for each, name in names.items()]
    filled = " or ".join(f"{names[each]} is not null" for each in items if each in names)
    sql = f"select * from (\n{select(['*', *parts], f'from {query.rows}')}\n) where {filled}"
    hidden = [name for each in alike for name in families[each]]
    log.unnested = True
    query.add("lines", sql, f"gives each of {listing(families[items[0]], 2, 'and')} a row", hidden)


def _label(before: str, after: str) -> str:
    """A name for the numbered columns that have this text before and after their number."""
    if words(after) and mentions(before, "product"):
        return "_".join(("item", *words(after)))
    return "_".join(words(f"{before} {after}"))


def _holders(log: Sample, named: str) -> list[str]:
    """The columns whose cells may hold more than an id."""
    if named:
        return [named]
    if item := log.best_named("item"):
        return [item]
    # An order also lists its shipping, fees and refunds.
    about_products = [
        name for name in log.unused() if not mentions(name, "descriptive", "service", "taken_back")
    ]
    return [name for name in about_products if mentions(name, "items")] + item_columns(log)[:1]


def _listed(query: QueryBuilder, named: str) -> None:
    """Several ids in one cell."""
    log = query.sample
    for name in _holders(log, named):
        if log.share(name, _COUNTED) > 0.05:
            raise InputError(
                f"{log.name} packs an order's items and their quantities into the text of {name!r}, as in "
                f"{listing(log.examples(name, 2))}. Export a row for each item, or split them in "
                "events.query."
            )
        mark = max("|;,", key=lambda mark: log.share(name, re.escape(mark)))
        if log.share(name, r"^\[[^{]*\]$") > 0.5:
            cells = f"try_cast({query.column(name)} as varchar[])"
        elif mentions(name, "several") and log.share(name, re.escape(mark)) > 0.05:
            cells = f"string_split({query.text(name)}, {literal(mark)})"
        else:
            continue
        log.unnested = True
        item, remark = f"trim({_each(cells)})", f"gives each item in {name!r} a row"
        if name in query.header and (named or is_named(name, "item")):
            query.replace_column("lines", name, item, remark)
        else:
            query.add_columns("lines", [f"{item} as {quoted(query.fresh('item'))}"], remark, [name])
        return


def _packed(query: QueryBuilder) -> bool:
    """The fields of one item or several in a cell, as WooCommerce's and BigCommerce's exports have them."""
    log = query.sample
    if not (packed := [name for name in _holders(log, "") if log.share(name, _PACKED) > 0.5]):
        return False
    name = max(packed, key=log.distinct)  # products vary more than whatever else an order lists
    texts = log.examples(name, 200)
    start = next(filter(None, (re.match(_PACKED, text) for text in texts)), None)
    first, mark = (start[1], _escaped(start[2])) if start else ("", ",")
    found = dict.fromkeys(key for text in texts for key in re.findall(rf"(?:^|{mark}) ?([\w ]+)[:=]", text))
    keys = [key for key in found if is_named(key, "item", "key", "name", "quantity", "amount")]
    query.ignored += [f"{name}.{key}" for key in found if key not in keys]
    if not any(is_named(key, "item", "key", "name") for key in keys):
        raise InputError(
            f"{log.name} packs an item's fields into the text of {name!r}, as in {listing(texts[:1])}, and "
            "none is its id. Name another column with --item, or take them apart in events.query."
        )
    # Each further item starts with the first one's key. Even where the sample has none, later rows may.
    again = literal(rf"[|;,\n]\s*({_escaped(first)}[:=])")
    cells = rf"string_split(regexp_replace({query.text(name)}, {again}, chr(30) || '\1', 'g'), chr(30))"
    log.unnested = True
    line = query.fresh("fields")
    query.add_columns("lines", [f"{_each(cells)} as {quoted(line)}"], "", [name, line])
    parts: dict[str, str] = {}
    for key in keys:
        pattern = literal(rf"(?:^|{mark}) ?{_escaped(key)}[:=] ?([^{mark}]*)")
        label = query.fresh(key if is_named(key, "item") else f"item_{words(key)[-1]}")
        parts.setdefault(
            label, f"nullif(regexp_extract({quoted(line)}, {pattern}, 1), '') as {quoted(label)}"
        )
    remark = "takes apart the items' fields that are packed in one cell"
    query.add_columns("unpacked", list(parts.values()), remark, [])
    return True


def _each(cells: str) -> str:
    """A list's values in SQL. A row that lists none stays, so that it is accounted for."""
    return f"unnest(if(len({cells}) > 0, {cells}, [null]))"


def _escaped(text: str) -> str:
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)
