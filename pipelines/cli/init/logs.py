"""Which column of a log holds what."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.samples import Choice, Sample, mentions, words
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows.columns import holds_list, locate, require
from streamrec.rows.times import AMBIGUOUS, UNREADABLE, read_times
from streamrec.rows.values import present

# For each role: whole names, best first and without their punctuation, and then words that hint at it.
_USER = (
    "userid customeruniqueid customerid user customer householdid householdkey household memberid clientid "
    "shopperid buyerid accountid custid uid visitorid userpseudoid reviewerid kundennummer kunde cliente "
    "customeremail email username anonymousid distinctid sessionid session visitid",
    "user customer cust household member client shopper buyer visitor account kunden email session",
)
_ITEM = (
    "itemid productid item product sku lineitemsku variantsku stockcode articleid movieid asin parentasin "
    "productcode skuid artikelnummer artikel produit producto article variantid isbn upc ean gtin bookid "
    "trackid songid videoid contentid lineitemname productname itemname title",
    "item product prod sku article artikel produit producto movie book track song model variant",
)
_TIME = (
    "timestamp eventtimestamp eventtime time datetime createdat ts transactiontimestamp invoicedate "
    "orderdate purchasedate date tdat eventdate unixreviewtime datum zeit fecha when",
    "time timestamp datetime date created ordered purchased at ts dt dat",
)
_BASKET = (
    "basketid basket orderid order ordernumber orderno invoiceno invoice invoiceid invoicenumber "
    "transactionid transaction receiptid receipt cartid checkoutid bestellnummer bestellung",
    "basket order invoice transaction receipt",
)
_ORDER = "order clicknumber sequence seq step eventsequence"
_QUANTITY = "quantity lineitemquantity qty qtyordered units menge anzahl quantité cantidad", "quantity qty"
_TYPE = "eventtype eventname event action behaviortype behaviour behavior interactiontype interaction type"
_EVENT_ID = "eventid eventuuid messageid interactionid"
_NOT_THE_TIME = (
    "birth birthday dob signup registered registration release released cancelled canceled expiry "
    "expires first"
)
_AFTERWARDS = "ship shipping shipped delivery delivered fulfilled due approved updated modified"
_POSITIVE = r"^\+?[0.,]*[1-9][\d.,]*$"
_GUEST = r"(?i)^(0|0\.0|-1|-|null|none|nan|n/?a|undefined|unknown|guest|anonymous)$"
_WEIGHTS = {
    0: "remove removed return returned refund refunded cancel cancelled dislike unlike delete impression",
    2: "wishlist like fav favorite favourite save",
    3: "cart addtocart basket bag checkout added",
    5: "purchase purchased transaction buy bought order ordered sale paid",
    1: "view viewed pageview pv click clicked detail select watch play read",
}


def propose_events(log: Sample, given: Mapping[str, str]) -> list[Choice]:
    """The `[events]` settings that name columns. `given` holds those that the user has named."""
    require(list(log.columns), {name: f"--{key}" for key, name in given.items()}, log.name)
    named = {
        key: [list(log.columns)[locate(list(log.columns), [name], log.name)[name]]]
        for key, name in given.items()
    }
    log.used.update(name for names in named.values() for name in names)
    choices = log.choose("user", named.get("user") or log.named(*_USER)) or _missing(log, "user", "who chose")
    choices += log.choose("item", named.get("item") or _items(log)) or _missing(
        log, "item", "what was chosen"
    )
    user, item = (str(choice.value) for choice in choices)
    choices[0].remark = _rounded(log, user) or _guests(log, user)
    choices[1].remark = _rounded(log, item) or _lists(log, item)
    choices += _time(log, named.get("time"))
    choices += log.choose("id", [name for name in log.named(_EVENT_ID) if _tells_rows_apart(log, name, item)])
    types = _type(log, item)
    choices += _quantity(log, bool(types)) + types + _basket(log, user)
    return choices + _gaps(log, {choice.key: choice for choice in choices})


def list_of_items(log: Sample, given: Mapping[str, str]) -> str:
    """The column that lists each event's items, if the log has no better one for the item."""
    if "item" in given:
        return given["item"].rpartition(".")[0]
    plural = (
        [] if log.named(_ITEM[0]) else [n for n in log.unused() if mentions(n, "items products skus lines")]
    )
    return next((name for name in plural if log.share(name, r"^\[") > 0.5), "")


def _items(log: Sample) -> list[str]:
    """The candidates. Shops also say "item" for an order's line, so a column that numbers lines gives way."""
    if log.holder:
        inner = [name for name in log.unused() if name.startswith(f"{log.holder}.")]
        if not inner:
            raise InputError(
                f"{log.name} needs a row for each item, but its column {holds_list(log.holder)}."
            )
        return [name for name in log.named(f"{_ITEM[0]} id", _ITEM[1]) if name in inner]
    known = log.named(_ITEM[0])
    repeating = any(log.distinct(name) < 0.9 * log.filled(name) * log.rows for name in known)

    def numbers_lines(name: str) -> bool:
        numbers = log.numbers(name)
        counting = (numbers == 1) | (numbers == np.roll(numbers, 1) + 1)
        return repeating and (log.distinct(name) == log.rows or bool(counting.all()))

    return sorted(log.named(*_ITEM), key=lambda name: bool(mentions(name, "item")) and numbers_lines(name))


def _rounded(log: Sample, name: str) -> str:
    if not log.share(name, r"^\d[.,]\d{1,5}E\+\d\d$"):
        return ""
    return "check it: a spreadsheet has rounded ids to the form 4.00638E+12; export them again as text"


def _guests(log: Sample, user: str) -> str:
    share = log.share(user, _GUEST)
    if share < max(0.02, 5 / log.distinct(user)):
        return ""
    return (
        f"check it: {share:.0%} of the rows have a user such as 0, NULL or guest, and are learned as one "
        "person's; leave that cell empty for guests"
    )


def _lists(log: Sample, item: str) -> str:
    separated = log.share(item, "[,;|]") if mentions(item, "ids skus items products") else 0
    if separated + log.share(item, r"^\[.*\]$") < 0.2:
        return ""
    return f"check it: each cell is read as one id, but {holds_list(item)}"


def _quantity(log: Sample, typed: bool) -> list[Choice]:
    """A column that would reject or skip most rows, such as the quantity refunded, is not the one."""
    full = [name for name in log.named(*_QUANTITY) if typed or log.filled(name) > 0.6]
    return log.choose("quantity", [name for name in full if log.share(name, _POSITIVE) > 0.2])


def _tells_rows_apart(log: Sample, name: str, item: str) -> bool:
    """An id that an event's items share would make duplicates of all but one."""
    return log.distinct(name) >= max(0.95 * log.rows, log.distinct(name, item))


def _gaps(log: Sample, choices: Mapping[str, Choice]) -> list[Choice]:
    """Room for the rows that will be rejected, if they are so many that `fit` might fail."""
    columns = [choices[key].columns[0] for key in ("user", "item", "time")]
    gaps = np.stack([~present(log.texts[name]) for name in columns])
    if "type" in choices:  # the other types are skipped
        learned = pa.array(choices["weights"].value, pa.string())
        gaps &= pc.is_in(log.texts[choices["type"].columns[0]], learned).to_numpy(zero_copy_only=False)
    share, worst = gaps.any(axis=0).mean(), columns[gaps.sum(axis=1).argmax()]
    remark = f"check it: {share:.0%} of the rows will be rejected, most for an empty {worst!r}"
    return [Choice("max_rejected", 0.99, remark=remark)] if share > 0.4 else []


def _missing(log: Sample, key: str, meaning: str) -> list[Choice]:
    raise InputError(
        f"Cannot tell which column of {log.name} says {meaning}; it has {log.listed}. "
        f"Name it with --{key} COLUMN. The file needs a header, and a row for each item that a user chose."
    )


def _time(log: Sample, given: list[str] | None) -> list[Choice]:
    parts = []
    for part in ("year jahr", "month monat", "day tag", "hour", "minute", "second"):
        if not (found := log.named(part)):
            break
        parts.append(found[0])
    hinted = [name for name in log.named(*_TIME) if not mentions(name, _NOT_THE_TIME)]
    hinted.sort(key=lambda name: bool(mentions(name, _AFTERWARDS)))
    # A number under some other name is far more likely an id than a Unix time.
    written = [
        name
        for name in log.unused()
        if name not in hinted and not mentions(name, _NOT_THE_TIME) and not log.is_numeric(name)
    ]
    clocks = [name for name in hinted + written if ":" in log.examples(name)[0][:3]]
    dates = [name for name in given or hinted + written if name not in clocks and _are_times(log, [name])]
    options = [[name] for name in dates]
    if dates and clocks and _are_times(log, [dates[0], clocks[0]]):
        options.insert(0, [dates[0], clocks[0]])
    if len(parts) >= 3 and not given and not set(hinted) & set(dates) and _are_times(log, parts):
        options.insert(0, parts)
    if not options and not given:
        raise InputError(
            f"{log.name} has no column of times that can be read; it has {log.listed}. "
            "Events are learned in order of time, so export the log with each one's date, such as "
            "2017-12-31 or 2017-12-31 18:30:00. If a column holds times in a form of its own, name it with "
            "--time COLUMN, and describe the form as time_format in the settings."
        )
    columns = options[0] if options else given or []
    log.used.update(columns)
    others = [name for name in dates if name not in columns][:3]
    choice = Choice("time", columns if len(columns) > 1 else columns[0], columns, others)
    times, evidence = read_times([log.columns[name] for name in columns], None, "UTC")
    if evidence["serial"] > 0.9 * log.rows:
        return [choice, Choice("time_format", "excel", remark="day numbers, as a spreadsheet counts them")]
    if not options or (times == AMBIGUOUS).any():
        problem = "the sample's dates fit day-first and month-first" if options else "the form is unknown"
        return [choice, Choice("time_format", None, remark=f'{problem}: set one such as "%d/%m/%Y %H:%M"')]
    return [choice]


def _are_times(log: Sample, columns: list[str]) -> bool:
    rows = np.flatnonzero(present(log.texts[columns[0]]))[:500]
    times, _ = read_times([log.columns[name].take(rows) for name in columns], None, "UTC")
    readable = times != UNREADABLE
    if len(columns) == 1 and not {"time", "timestamp", "ts", "date"} >= set(words(columns[0])):
        readable &= (times == AMBIGUOUS) | (np.abs(times) > MICROSECONDS_A_DAY / 4)  # not an hour of the day
    return bool(2 * readable.sum() > len(rows))


def _type(log: Sample, item: str) -> list[Choice]:
    for name in log.named(_TYPE):
        types = log.texts[name].filter(present(log.texts[item])).drop_null().unique().to_pylist()
        weights = {kind: _weight(kind) for kind in types}
        recognised = any(weight is not None for weight in weights.values())
        learned = {kind: weight or 1 for kind, weight in weights.items() if weight != 0}
        if learned and len(types) <= 30 and (recognised or words(name) != ["type"]):
            ranked = dict(sorted(learned.items(), key=lambda pair: pair[1]))
            return [*log.choose("type", [name]), Choice("weights", ranked, remark="other types are skipped")]
    return []


def _weight(kind: str) -> int | None:
    if mentions(kind, "view viewed") and mentions(kind, "list promotion"):  # shown, and not chosen
        return 0
    return next((weight for weight, names in _WEIGHTS.items() if mentions(kind, names)), None)


def _basket(log: Sample, user: str) -> list[Choice]:
    # Shopify calls an order's number its Name.
    orders = log.named("name") if any(words(name)[:1] == ["lineitem"] for name in log.columns) else []
    candidates = orders + log.named(*_BASKET)
    if baskets := [name for name in candidates if log.determines(name, user)]:
        return log.choose("basket", baskets)
    for name in log.named(_ORDER):
        if log.is_numeric(name) and log.distinct(user, name) >= 0.99 * log.rows:
            return [
                *log.choose("order", [name]),
                Choice("basket", False, remark="each row is a choice of its own"),
            ]
    # Each user's baskets may be numbered from one.
    return log.choose("basket", [name for name in log.named(_BASKET[0]) if log.filled(name) > 0.5])
