"""Exports that are not a complete row for each item, and the steps of a query that make them so."""

from collections.abc import Collection, Sequence

from streamrec.pipelines.cli.init.choices import listing
from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.refusals import require_header
from streamrec.pipelines.cli.init.roles import basket_columns, item_columns
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions
from streamrec.pipelines.reading.sql.quoting import literal, quoted

_SEPARATORS = ("::", "^", "~", "\x01", " ")


def split_fields(query: QueryBuilder, written: str, columns: Sequence[str]) -> None:
    """Read a file that is one column to the usual readers, since its separator is an odd one such as `::`."""
    first, *others = query.sample.columns
    mark = next((mark for mark in _SEPARATORS if first.count(mark) >= 2), None)
    if others or not mark:
        return
    if columns:
        names = ", ".join(literal(name or f"column{place}") for place, name in enumerate(columns))
        options = f"delim = {literal(mark)}, header = false, names = [{names}]"
    else:
        require_header(first.split(mark), query.sample.name)
        options = f"delim = {literal(mark)}, header = true"

    def sql(used: Collection[str] | None) -> str:
        return f"from read_csv({literal(query.path if used is None else written)}, {options})"

    query.names_files = True
    query.add("fields", sql, f"splits each row at {mark!r}")


def complete_items(query: QueryBuilder, item: str) -> None:
    """Some items have a name or another code where the rest have their id."""
    log = query.sample
    if log.holder or item not in query.header or log.has(item).all():
        return
    others, ids = item_columns(log), log.values(item)

    def shares_ids(name: str) -> bool:
        return bool(mentions(name, "key")) and log.among(name, ids).sum() > log.has(name).sum() / 2

    def gaps_filled(name: str) -> int:
        return int((log.has(name) & ~log.has(item)).sum())

    known = [name for name in others if is_named(name, "item", "item_name")]
    known += filter(shares_ids, others)
    spares = [name for name in dict.fromkeys(known + log.named("name")) if name not in basket_columns(log)]
    if log.named("type"):  # a page has a title too
        spares = [name for name in spares if mentions(name, "product")]
    spares = [name for name in spares if gaps_filled(name) and (name in known or log.determines(item, name))]
    if spares:
        _coalesce(query, item, max(spares, key=gaps_filled))


def complete_catalogue(query: QueryBuilder, key: str, log: Sample, item: str) -> None:
    """Give a catalogue the log's ids: with their leading zeros, or a name where there is no code."""
    table = query.sample
    sizes = set(map(len, log.values(item)))
    padded = len(sizes) == 1 and log.share(item, r"^\d+$") == 1 and log.share(item, "^0")
    if padded and not table.share(key, "^0"):
        cell = query.text(key)
        longer = f"lpad({cell}, greatest(length({cell}), {sizes.pop()})::int, '0')"
        remark = f"gives {key!r} the leading zeros that the log's items have"
        query.replace_column("padded", key, longer, remark)
    name = table.best_named("name")
    if name and table.among(name, log.values(item))[~table.has(key)].any():
        _coalesce(query, key, name)


def mark_taken_back(query: QueryBuilder) -> None:
    """Columns that count a line's cancelled and refunded units. It is no purchase once they are all."""
    log = query.sample
    backs = [name for name in log.unused() if mentions(name, "quantity") and mentions(name, "taken_back")]
    ordered = [name for name in log.named("quantity", hinted=True) if name not in backs]
    if backs and ordered and not log.holder:
        gone = " + ".join(f"coalesce(abs({query.number(name)}), 0)" for name in backs)
        label = quoted(query.fresh("fully_cancelled"))
        flag = f"{gone}\n    >= nullif(abs({query.number(ordered[0])}), 0) as {label}"
        remark = f"marks the lines whose units are all in {listing(backs)}"
        query.add_columns("marked", [flag], remark, backs)


def _coalesce(query: QueryBuilder, item: str, spare: str) -> None:
    either = f"coalesce({query.text(item)}, {query.text(spare)})"
    query.read.add(spare)
    query.replace_column("named", item, either, f"takes {spare!r} for the item where {item!r} is empty")
