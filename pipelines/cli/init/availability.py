"""Which columns of a catalogue say that an item is on sale: the conditions of `items.available`."""

import json
from datetime import date

import numpy as np

from streamrec.pipelines.cli.init.choices import Choice, listing
from streamrec.pipelines.cli.init.conditions import YES, asking, barring, flags_of, requiring, without_date
from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.times import are_times
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions, off_sale_code, says_only, usual_voids
from streamrec.pipelines.reading.sql.quoting import literal, quoted
from streamrec.rows.times import AMBIGUOUS

_MOST_VALUES = 20  # of a status
_COUNTS = ("stock", "quantity")  # topics of the vocabulary
_STATES = ("on_sale", "stock", "product_status")
_NO = ("false", "no", "0")


def derive_stock(query: QueryBuilder) -> None:
    """Add a flag for being in stock, where a count alone does not say so.

    An item whose stock is not counted, or that may be ordered without any, can still be bought.
    """
    table = query.sample
    if not (count := _stock_count(table)):
        return
    waivers = []
    for name in table.named("backorders"):
        allowing = [value for value in table.values(name) if mentions(value, "oversold") or _flag(value)]
        waivers.append((name, _is_among(query, name, [*allowing, "continue", *YES])))
    for name in [name for name in table.columns if is_named(name, "stock_is_tracked")]:
        waivers.append((name, _is_among(query, name, ["", "none", *_NO])))
    if not waivers and table.has(count).all():
        return
    tests = [f"coalesce({query.number(count)} > 0, true)", *(test for _, test in waivers)]
    flag = "\n    or ".join(tests) + f" as {quoted(query.fresh('in_stock'))}"
    remark = f"marks an item as sold out if {count!r} is 0 or less, unless it may be sold without stock"
    query.add_columns("stocked", [flag], remark, [count, *dict(waivers)])


def complete_expiry(query: QueryBuilder) -> None:
    """Conditions compare ISO dates only, and an empty cell fails them. So give every item such a date."""
    table = query.sample
    for name in _expiry_dates(table):
        is_ready = table.has(name).all() and table.share(name, r"^\d{4}-\d\d-\d\d") == 1
        if not is_ready and name in query.header and not (table.times(name).values == AMBIGUOUS).any():
            day = f"coalesce(try_cast({query.column(name)} as date), date '9999-12-31')"
            remark = f"writes {name!r} as an ISO date, which is in the year 9999 where there is none"
            query.replace_column("dated", name, day, remark)


def propose_available(table: Sample) -> list[Choice]:
    """A condition on each column that can take an item off sale, and questions about unknown values."""
    choices = []
    if count := _stock_count(table):
        table.used.add(count)
        choices.append(requiring(table, "available", count, {"gt": 0}, f"rows whose {count!r} is 0 or less"))
    for name in [name for name in table.columns if name not in table.used]:
        if found := _withdrawn(table, name) or _status(table, name):
            table.used.add(name)
            choices += found
    for choice in choices:
        if choice.left_out is not None and choice.left_out.mean() > 0.5:
            choice.doubt = f"{choice.left_out.mean():.0%} of the items are not listed, as {choice.remark}"
    return choices


def propose_expiry(table: Sample) -> list[Choice]:
    """A date after which an item is gone. What is past depends on the request's day, so it is a field."""
    if not (dated := _expiry_dates(table)):
        return []
    table.used.update(dated)
    condition = json.dumps({dated[0]: {"gte": date.today().isoformat()}}, ensure_ascii=False)
    doubt = (
        f"items are still listed after their {dated[0]!r}. To filter on it, give a request "
        f"today's date, as in where={condition}"
    )
    if (table.times(dated[0]).values == AMBIGUOUS).any():
        doubt += ". But first export the dates like that one, since they fit day-first and month-first"
    return [Choice("fields", dated, dated, doubt=doubt)]


def _expiry_dates(table: Sample) -> list[str]:
    named = [name for name in table.unused() if mentions(name, "expiry") and not mentions(name, "measure")]
    return [name for name in named if are_times(table, name) and not table.times(name).evidence["small"]]


def _stock_count(table: Sample) -> str:
    """The column that counts the stock, unless another says outright whether an item is in stock."""
    counts = [name for name in table.unused() if _counts_stock(table, name)]
    if any(_says_in_stock(table, name) for name in table.unused() if name not in counts):
        return ""
    # Of several, such as those on hand and those available, the smallest says what can be bought.
    return min(counts, key=lambda name: np.nansum(table.all_numbers(name)), default="")


def _counts_stock(table: Sample, name: str) -> bool:
    numbers = table.numbers(name)
    if not len(numbers) or not np.isfinite(numbers).all() or mentions(name, "status"):
        return False
    if mentions(name, "in_stock") or says_only(name, "on_sale", "of_products"):  # usually the name of a flag
        return bool(mentions(name, "in_stock", "stock", "countable")) and numbers.max() > 2
    return any(says_only(name, topic, "stock", "quantity", "on_sale", "of_products") for topic in _COUNTS)


def _says_in_stock(table: Sample, name: str) -> bool:
    if says_only(name, "stock", "status", "of_products") or mentions(name, "in_stock"):
        return any(_is_on_sale(value, name) is not None for value in table.examples(name))
    return any(mentions(value, "in_stock") for value in table.examples(name))


def _withdrawn(table: Sample, name: str) -> list[Choice]:
    """A date or a flag that is set where an item was taken off sale."""
    if not says_only(name, "off_sale", "of_products"):
        return []
    if undated := without_date(table, "available", name, may_be_empty=bool(mentions(name, "time"))):
        return [undated]
    if (flags := flags_of(list(table.values(name)))) is None:
        return []
    return barring(table, "available", name, [value for value, flag in flags.items() if flag], YES)


def _status(table: Sample, name: str) -> list[Choice]:
    """A flag or a status. It is known by its column's name, or else by its values."""
    if not 0 < table.distinct(name) <= _MOST_VALUES or _counts_stock(table, name):
        return []
    values = {value: _is_on_sale(value, name) for value in table.values(name)}
    off = [value for value, on_sale in values.items() if on_sale is False]
    unknown = [value for value, on_sale in values.items() if on_sale is None]
    is_named_so = any(says_only(name, topic, *_STATES, "of_products") for topic in _STATES)
    if not is_named_so or (unknown and mentions(name, "maybe_a_place")):
        says_on = any(mentions(value, "on_sale") for value in values)
        says_off = any(mentions(value, "off_sale") for value in values)
        if unknown or not (says_on and says_off):
            return []
    elif len(unknown) == len(values) and not mentions(name, "status"):
        return []  # such as the year in which a book was published
    later = usual_voids("usual_of_products", values)
    if not later and any(_flag(value) is not None for value in values):
        later = list(_NO)
    choices = barring(table, "available", name, off, later)
    if unknown and len(values) > 1:
        question = f"does {listing(unknown)} in {name!r} mean that an item cannot be bought?"
        choices.append(asking("available", name, question, '{ not = ["a", "b"] }'))
    return choices


def _is_on_sale(value: str, column: str) -> bool | None:
    """What a value of a flag or a status says, or None if that is unknown."""
    bare = value.lstrip("'")  # exports put this before -1, lest a spreadsheet take it for a formula
    if bare == off_sale_code(column):
        return False
    if bare.isdigit() and bare not in ("0", "1"):
        return None
    if (flag := _flag(bare)) is not None:
        return flag
    if mentions(value, "off_sale", "off_sale_value"):
        return False
    if mentions(value, "on_sale", "on_sale_value"):
        return not mentions(value, "negation")
    return None


def _flag(value: str) -> bool | None:
    return (flags_of([value]) or {}).get(value)


def _is_among(query: QueryBuilder, name: str, values: list[str]) -> str:
    spellings = ", ".join(map(literal, dict.fromkeys(value.lower() for value in values)))
    return f"lower(coalesce({query.text(name)}, '')) in ({spellings})"
