"""Which column tells a row from a repeat of it: the setting `id`."""

from collections.abc import Sequence

from streamrec.pipelines.cli.init.choices import Choice, column_of
from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.types import meaning_of
from streamrec.pipelines.cli.init.vocabulary import mentions
from streamrec.pipelines.reading.sql.quoting import literal, quoted


def propose_id(query: QueryBuilder, choices: Sequence[Choice]) -> list[Choice]:
    """The id of each row, given the settings that name the other columns.

    A tracker gives a purchase a new id each time that a page sends it. So a purchase must be known by its
    order, which is how a log without `id` is read.
    """
    log, item = query.sample, column_of(choices, "item")
    ids = [name for name in log.named("event_id") if _tells_rows_apart(log, name, item)]
    kind, order = column_of(choices, "type"), column_of(choices, "basket")
    purchases = [value for value in log.values(kind) if meaning_of(value) == "purchase"] if kind else []
    if ids and order and purchases:
        if ids[0] == query.line_id:
            _identify_by_order(query, ids[0], kind, purchases, order)
        elif log.is_unique(ids[0]):
            return []  # no message came twice, so the id would only hide purchases that did
    return log.choose("id", ids)


def _tells_rows_apart(log: Sample, name: str, item: str) -> bool:
    """An id that an event's items share would make duplicates of all but one."""
    if log.unnested and not mentions(name, "line"):
        return False
    if log.holder and not name.startswith(f"{log.holder}."):
        return False
    return log.distinct(name) >= max(0.95 * log.rows, log.distinct(name, item))


def _identify_by_order(query: QueryBuilder, name: str, kind: str, purchases: list[str], order: str) -> None:
    """Replace the message in ids such as `m17/0` by the order. The item's place in the list stays."""
    is_purchase = f"{query.text(kind)} in ({', '.join(map(literal, purchases))})"
    of_order = f"'order ' || {query.text(order)} || regexp_extract({quoted(name)}, '/\\d+$')"
    line = f"coalesce(if({is_purchase}, {of_order}, null), {quoted(name)})"
    query.replace_column("keyed", name, line, "knows a purchase by its order")
