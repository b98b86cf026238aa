"""Joining a second table, such as the orders to their lines."""

import os
from collections.abc import Collection

import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.queries import QueryBuilder, select
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions, words
from streamrec.pipelines.reading.sql.quoting import literal, quoted
from streamrec.rows.columns import folded

_MOST_COLUMNS = 100  # of each table, that are tried as keys
_ZERO_DECIMALS = r"(\.0+|,00?)$"


def join_tables(query: QueryBuilder, path: str, written: str, other: Sample) -> None:
    """Join the table at `path`, which the settings call `written`. Every row of the finer table stays."""
    log = query.sample
    own, theirs = _keys(log, other)
    has_the_items = bool(other.named("item")) and not log.named("item")
    finer = not _is_key(other, theirs) or (_is_key(log, own) and has_the_items)
    stem = "_".join(_stem(other)) or "joined"
    taken = set(map(folded, query.header))
    second = QueryBuilder("events", path, {**query.events, "columns": ()}, other)
    same = folded(theirs) in taken
    rest = f"b.* exclude ({second.column(theirs)})" if same else "b.*"
    if clashes := [name for name in second.header if folded(name) in taken and name != theirs]:
        renamed = (f"{quoted(name)} as {quoted(query.fresh(f'{stem}_{name}'))}" for name in clashes)
        rest += f" rename ({', '.join(renamed)})"
    rows, on = query.rows, f"{_key(query, 'a', own)} = {_key(second, 'b', theirs)}"

    def sql(used: Collection[str] | None) -> str:
        if used is None:  # the starts of two files need not hold the same orders
            return select(["a.*", rest], f"from {rows} a join {literal(path)} b on {on}")
        side = "right" if finer else "left"
        return select(["a.*", rest], f"from {rows} a {side} join {literal(written)} b on {on}")

    query.names_files = True
    query.read.add(own)
    remark = f"joins {os.path.basename(other.name)} on {own!r}"
    if same:
        query.add("joined", sql, remark)
    else:
        # The name that points to the other table says what its key is, as `order_id` does of `id`.
        spare = own if is_named(own, "row_key") else theirs
        query.add("joined", sql, f"{remark} = {theirs!r}", [spare])


def _key(query: QueryBuilder, alias: str, name: str) -> str:
    """A key in SQL. As everywhere, the ids 42.0 and 42,0 are 42."""
    cell = f"{alias}.{query.text(name)}"
    if query.sample.share(name, rf"^\d+{_ZERO_DECIMALS}"):
        return f"regexp_replace({cell}, '{_ZERO_DECIMALS}', '')"
    return cell


def _share_found(log: Sample, own: str, other: Sample, theirs: str) -> float:
    """The share of the values of one table's column that the other's has too."""
    return pc.mean(pc.is_in(log.ids(own), other.ids(theirs))).as_py()


def _keys(log: Sample, other: Sample) -> tuple[str, str]:
    """The two columns to join on. Row numbers match many columns by chance, so their names come first."""
    scores = {}
    for own in log.unused()[:_MOST_COLUMNS]:
        for theirs in other.unused()[:_MOST_COLUMNS]:
            likeness = max(_likeness(log, own, other, theirs), _likeness(other, theirs, log, own))
            if likeness and (shared := _share_found(log, own, other, theirs)):
                scores[own, theirs] = likeness, shared
    if not scores:
        raise InputError(
            f"Cannot tell how to join {other.name} to {log.name}: they need a column in common, such as "
            f"order_id, that has no value twice in one of them. The first has {other.listed}; the second has "
            f"{log.listed}. Give the two columns one name, or write events.query yourself."
        )
    return max(scores, key=scores.__getitem__)


def _likeness(lines: Sample, name: str, table: Sample, key: str) -> int:
    """How surely a column of one table points to the key of another, from 0 to 5."""
    if not _is_key(table, key) or mentions(key, "descriptive", "time") or is_named(name, "row_key"):
        return 0
    is_order = is_named(name, "basket")
    if is_named(key, "row_key"):
        names_the_table = bool(words(name)) and any(word.startswith(words(name)[0]) for word in _stem(table))
        if names_the_table:
            return 4
        return 2 if is_order else int(is_named(name, "parent"))
    if words(name) == words(key):
        return 5 if is_order else 3
    if is_order and is_named(key, "basket"):
        return 2
    if is_order and mentions(key, "identifier"):
        return 1
    return int(bool(mentions(name, "identifier")) and not table.is_numeric(key))


def _is_key(table: Sample, name: str) -> bool:
    return table.is_unique(name) and table.distinct(name) > table.rows / 2


def _stem(table: Sample) -> tuple[str, ...]:
    return words(os.path.basename(table.name).partition(".")[0])
