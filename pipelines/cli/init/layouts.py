"""Exports that are not a complete row for each item, and the steps of a query that make them so."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.lines import split_lines
from streamrec.pipelines.cli.init.logs import basket_columns, item_columns
from streamrec.pipelines.cli.init.queries import Query, select
from streamrec.pipelines.cli.init.samples import Sample, listing
from streamrec.pipelines.cli.init.vocabulary import mentions, rank, words
from streamrec.pipelines.reading.sql.quoting import literal, quoted
from streamrec.rows.columns import folded
from streamrec.rows.times import UNREADABLE, read_times

_SEPARATORS = ("::", "^", "~", "\x01", " ")


def split_fields(query: Query, written: str, columns: Sequence[str]) -> None:
    """Read a file that is one column to the usual readers, since its separator is an odd one such as `::`."""
    first, *others = query.sample.columns
    if others or not (mark := next((mark for mark in _SEPARATORS if first.count(mark) >= 2), None)):
        return
    if not columns:
        require_header(first.split(mark), query.sample.name)
    names = ", ".join(literal(name or f"column{place}") for place, name in enumerate(columns))
    options = f"delim = {literal(mark)}, " + (
        f"header = false, names = [{names}]" if columns else "header = true"
    )

    def sql(used: Collection[str] | None) -> str:
        return f"from read_csv({literal(query.path if used is None else written)}, {options})"

    query.add("fields", sql, f"splits each row at {mark!r}")


def require_header(header: Sequence[str], origin: str) -> None:
    """Refuse a file whose first row is an event, which shows in a time among the columns' names."""
    names = [name for name in header if len(name) >= 8 and name[:1].isdigit()]
    times = read_times([pa.array(names, pa.string())], None, "UTC").values
    named = any(rank(name, "item") is not None for name in header)
    if ((times != UNREADABLE).any() and not named) or all(map(str.isdigit, header)):
        raise InputError(
            f"{origin} seems to have no header: its first row is {listing(header, last='and')}. "
            "Name its columns in order, as in --columns user,item,time."
        )


def reshape(query: Query, given: Mapping[str, str]) -> Sample:
    """Take the steps that the log needs, and give its sample. `given` holds the columns named by role."""
    named = next((name for name in query.sample.columns if folded(name) == folded(given.get("item", ""))), "")
    if listed := split_lines(query, given.get("item", ""), named):
        return listed
    _first_lines(query)
    _either(query, named)
    _taken_back(query)
    _line_totals(query)
    return query.sample


def restore_zeros(query: Query, key: str, log: Sample, item: str) -> None:
    """Give a catalogue's ids the leading zeros that the log's have, where those are all of one length."""
    sizes = set(map(len, log.values(item)))
    if (
        len(sizes) == 1
        and log.share(item, r"^\d+$") == 1
        and log.share(item, "^0")
        and not query.sample.share(key, "^0")
    ):
        cell, size = query.text(key), sizes.pop()
        padded = f"lpad({cell}, greatest(length({cell}), {size})::int, '0') as {quoted(key)}"
        remark = f"gives {key!r} the leading zeros that the log's items have"
        query.add("padded", f"select * replace ({padded})\nfrom {query.rows}", remark)


def _first_lines(query: Query) -> None:
    """An order's fields stand on one of its lines only. If its number does too, lines go by their order."""
    log = query.sample
    people, times = log.named("user", hinted=True), log.named("time", hinted=True)
    telling = people + times + [name for name in log.unused() if mentions(name, "status")]
    for key in basket_columns(log)[:3] + times[:1]:
        starts = log.has(key)
        running = bool(starts.mean() < 0.95)
        if running and any(log.has(name)[~starts].mean() > 0.1 for name in people[:1] + times[:1]):
            continue
        orders = starts.cumsum() if running else log.codes(key) + 1
        sizes = np.bincount(orders)
        if sizes.max() == 1 or (key in times and not running):
            continue
        shares = {
            name: (np.bincount(orders, log.has(name)) / sizes.clip(1))[sizes > 1] for name in log.columns
        }
        gaps = {name: ((share > 0) & (share < 1)).sum() for name, share in shares.items()}
        once = [name for name, share in shares.items() if gaps[name] >= (share == 1).sum()]
        mostly = [name for name in telling if gaps[name] > len(shares[name]) / 2]
        if any(np.median(shares[name]) <= 0.5 and log.determines(key, name) for name in mostly):
            of_lines = {
                name for name in once if mentions(name, "product", "quantity") or "parent" in words(name)
            }
            _fill(
                query, key, [name for name in once if name in query.header and name not in of_lines], running
            )
            return


def _fill(query: Query, key: str, names: list[str], running: bool) -> None:
    rows, line, order = query.rows, quoted(query.fresh("line")), query.column(key)
    added = f"row_number() over () as {line}"
    if running:
        order = quoted(query.fresh("orders_so_far"))
        added += f", count({query.column(key)}) over (rows unbounded preceding) as {order}"

    def sql(used: Collection[str] | None) -> str:
        needed = [quoted(name) for name in names if used is None or name in used]
        cells = ",\n".join(f"  coalesce({name}, max({name}) over same_order) as {name}" for name in needed)
        return (
            f"select * exclude ({line}{f', {order}' * running})"
            + f" replace (\n{cells}\n)" * bool(needed)
            + f"\nfrom (select *, {added} from {rows})"
            + f"\nwindow same_order as (partition by {order})\norder by {line}"
        )

    query.add("filled", sql, "gives each line of an order what stands on its first line only")


def _either(query: Query, named: str) -> None:
    """Some items have a name or another code where the rest have their id."""
    log = query.sample
    item, *others = [named, *item_columns(log)] if named else item_columns(log) or [""]
    known = [name for name in others if rank(name, "item") is not None or rank(name, "item_name") is not None]
    ids = log.values(item) if item else ()
    known += [
        name
        for name in others
        if mentions(name, "key") and log.among(name, ids).sum() > log.has(name).sum() / 2
    ]
    spares = [
        name
        for name in dict.fromkeys(known + log.named("name"))
        if name != item and name not in basket_columns(log)
    ]
    if log.named("type"):  # a page has a title too
        spares = [name for name in spares if mentions(name, "product")]
    spares = [name for name in spares if item and (log.has(name) & ~log.has(item)).any()]
    spares = [name for name in spares if log.determines(item, name) or name in known]
    if spares and item in query.header:
        spare = max(spares, key=lambda name: (log.has(name) & ~log.has(item)).sum())
        sql = f"select * replace (coalesce({query.text(item)}, {query.text(spare)}) as {quoted(item)})"
        query.add(
            "named", f"{sql}\nfrom {query.rows}", f"takes {spare!r} for the item where {item!r} is empty"
        )


def _taken_back(query: Query) -> None:
    """Columns that count a line's cancelled and refunded units. It is no purchase once they are all."""
    log = query.sample
    backs = [name for name in log.unused() if mentions(name, "quantity") and mentions(name, "taken_back")]
    ordered = [name for name in log.named("quantity", hinted=True) if name not in backs]
    if backs and ordered:
        gone = " + ".join(f"coalesce(abs({_number(query, name)}), 0)" for name in backs)
        label = quoted(query.fresh("fully_cancelled"))
        flag = f"{gone}\n    >= nullif(abs({_number(query, ordered[0])}), 0) as {label}"
        remark = f"marks the lines whose units are all in {listing(backs)}"
        query.add("marked", select(["*", flag], f"from {query.rows}"), remark, backs)


def _line_totals(query: Query) -> None:
    """A line's money from its price and quantity. That alone is not worth a query."""
    log = query.sample
    factors = log.named("price")[:1] + log.named("quantity")[:1]
    plain = len(factors) == 2 and all(log.share(name, r"^-?\d+(\.\d+)?$") == 1 for name in factors)
    if (
        query.steps
        and plain
        and not any(mentions(name, "line") or "row" in words(name) for name in log.named("amount"))
    ):
        total = f"{' * '.join(_number(query, name) for name in factors)} as line_total"
        query.add("priced", select(["*", total], f"from {query.rows}"), "multiplies price by quantity")


def _number(query: Query, name: str) -> str:
    cell = query.column(name)
    if query.sample.share(name, r"^-?\d+,\d+$"):
        cell = f"replace({cell}, ',', '.')"
    return f"try_cast({cell} as double)"
