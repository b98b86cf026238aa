"""Fields that stand on the first row of a group only, and the step of a query that gives them to the rest."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.roles import basket_columns
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import mentions, words
from streamrec.pipelines.reading.sql.quoting import quoted
from streamrec.rows.families import filled_down

_STRAY_SHARE = 0.02  # of the later variants may repeat a product's field
_MANY_WITHOUT_ID = 0.05  # a share of a catalogue's rows that is worth a query
_OF_LINES = "gives each line of an order what stands on its first line only"
_OF_VARIANTS = "gives each variant what stands on its product's first row only"


def fill_order_lines(query: QueryBuilder) -> None:
    """An order's fields stand on one of its lines only. If its number does too, lines go by their order."""
    log = query.sample
    people, times = log.named("user", hinted=True), log.named("time", hinted=True)
    telling = people + times + [name for name in log.unused() if mentions(name, "status")]
    for key in basket_columns(log)[:3] + times[:1]:
        starts = log.has(key)
        running = bool(starts.mean() < 0.95)  # the key too stands on an order's first line only
        if running and any(log.has(name)[~starts].mean() > 0.1 for name in people[:1] + times[:1]):
            continue
        orders = starts.cumsum() if running else log.codes(key) + 1
        sizes = np.bincount(orders)
        if sizes.max() == 1 or (key in times and not running):
            continue
        # For each column, the share of the lines that fill it, in each order of several lines.
        shares = {
            name: (np.bincount(orders, log.has(name)) / sizes.clip(1))[sizes > 1] for name in log.columns
        }
        partly = {name: ((share > 0) & (share < 1)).sum() for name, share in shares.items()}
        mostly_partly = [name for name in telling if partly[name] > len(shares[name]) / 2]
        if any(np.median(shares[name]) <= 0.5 and log.determines(key, name) for name in mostly_partly):
            once = [name for name, share in shares.items() if partly[name] >= (share == 1).sum()]
            of_orders = [name for name in once if not _is_of_lines(name)]
            _fill(query, _since(query, key) if running else query.column(key), of_orders, _OF_LINES)
            return


def fill_variants(query: QueryBuilder) -> None:
    """A product's fields stand on its first variant only, and so does its id. Variants go by their order.

    Where each variant names its product, the catalogue's reader needs no query for that.
    """
    table = query.sample
    for first in table.named("parent") + table.named("name")[:1]:
        later = ~table.has(first)
        if _are_variants(table, later):
            names = [name for name in table.unused() if table.has(name)[later].mean() < _STRAY_SHARE]
            names = [name for name in names if not mentions(name, "variant", "stock", "measure")]
            _fill(query, _since(query, first), names, _OF_VARIANTS)
            return


def drop_rows_without_id(query: QueryBuilder, key: str, parent: str) -> None:
    """Leave out a catalogue's rows that are no items, once they have given their fields to their variants.

    Without a query, the reader skips rows that hold only a further image, and rejects a few others.
    """
    table = query.sample
    lacking = ~table.has(key)
    named = lacking & np.any([table.has(name) for name in table.named("name")] or [lacking], axis=0)
    rejected = named if parent else lacking
    if not lacking.any() or (not query.steps and rejected.mean() <= _MANY_WITHOUT_ID):
        return
    if parent and named.any():
        filled = filled_down(table.columns, key, parent)
        names = [name for name in table.columns if filled[name] is not table.columns[name]]
        _fill(query, query.column(parent), names, _OF_VARIANTS)
    sql = f"from {query.rows} where {query.column(key)} is not null"
    query.add("identified", sql, f"leaves out the rows without a {key!r}")


def as_read(table: Sample, key: str, parent: str) -> Sample:
    """A catalogue's items as its reader will see them."""
    columns = filled_down(table.columns, key, parent) if parent else table.columns
    return replace(table, columns={name: columns[name].filter(table.has(key)) for name in table.columns})


def _is_of_lines(name: str) -> bool:
    return bool(mentions(name, "product", "quantity")) or "parent" in words(name)


def _are_variants(table: Sample, rows: np.ndarray) -> bool:
    """Whether some rows belong to the product above them: they have no name, but a size or the like."""
    title = table.best_named("name")
    if not rows.any() or rows[0] or (title and table.has(title)[rows].any()):
        return False
    return any(mentions(name, "variant") and table.has(name)[rows].mean() > 0.5 for name in table.columns)


def _since(query: QueryBuilder, name: str) -> str:
    """SQL for a number that rises at each row that fills a column."""
    return f"count({query.column(name)}) over (rows unbounded preceding)"


def _fill(query: QueryBuilder, group: str, names: Sequence[str], remark: str) -> None:
    """Fill the empty cells of some columns from the rows that have the same value of the SQL `group`."""
    rows, line, key = query.rows, quoted(query.fresh("line")), quoted(query.fresh("group_key"))
    names = [name for name in names if name in query.header]

    def sql(used: Collection[str] | None) -> str:
        needed = [quoted(name) for name in names if used is None or name in used]
        cells = ",\n".join(
            f"  coalesce({name}, any_value({name}) over same_group) as {name}" for name in needed
        )
        replaced = f" replace (\n{cells}\n)" if needed else ""
        return (
            f"select * exclude ({line}, {key}){replaced}\n"
            f"from (select *, row_number() over () as {line}, {group} as {key} from {rows})\n"
            f"window same_group as (partition by {key})\norder by {line}"
        )

    query.add("filled", sql, remark)
