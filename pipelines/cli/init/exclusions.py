"""Which rows of a log are no choice of a product: the conditions of `events.keep`."""

import re
from collections.abc import Mapping

import numpy as np

from streamrec.pipelines.cli.init.choices import Choice, listing
from streamrec.pipelines.cli.init.conditions import YES, asking, barring, flags_of, requiring, without_date
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions, says_only, usual_voids, words

_MOST_VALUES = 50  # of a status


def propose_keep(log: Sample, item: str, names: Mapping[str, str]) -> list[Choice]:
    """Conditions, and questions about columns that may call for one. `names` are the items', by their ids."""
    choices = []
    for name in [name for name in log.columns if name not in log.used]:
        found = (
            _child_rows(log, name) or _other_lines(log, name) or _status(log, name) or _taken_back(log, name)
        )
        if found:
            log.used.add(name)
            choices += found
    return choices + _services(log, item, names)


def _status(log: Sample, name: str) -> list[Choice]:
    """A status is known by its column's name, or else by its values."""
    if not 0 < log.distinct(name) <= _MOST_VALUES or mentions(name, "other_status"):
        return []
    values = log.values(name)
    void = [value for value in values if _is_void(value)]
    unknown = [value for value in values if not mentions(value, "void", "sound", "partly")]
    is_evident = bool(void) and len(values) > 1 and 2 * len(unknown) < len(values)
    if not is_evident and (not mentions(name, "status") or mentions(name, "time", "taken_back")):
        return []
    may_be_a_place = bool(mentions(name, "maybe_a_place")) and not mentions(name, "basket")
    if may_be_a_place and not void and 2 * sum(says_only(value, "sound") for value in values) <= len(values):
        return []  # "New York" is not new
    usual = usual_voids("usual", values)
    if all(value.startswith("wc-") for value in values):  # as WooCommerce's tables have it
        usual = [f"wc-{status}" for status in usual]
    choices = barring(log, "keep", name, void, usual)
    if unknown and len(values) > 1:
        question = f"does {listing(unknown)} in {name!r} mean that an order came to nothing?"
        choices.append(asking("keep", name, question, '{ not = ["a", "b"] }'))
    return choices


def _is_void(status: str) -> bool:
    """Whether an order came to nothing. One that is "not cancelled" or "partly refunded" did not."""
    return bool(mentions(status, "void")) and not mentions(status, "partly", "negation")


def _taken_back(log: Sample, name: str) -> list[Choice]:
    """A date or a flag that is set where an order was cancelled, or was only a test."""
    if not (says_only(name, "unreal", "flagging") or mentions(name, "taken_back")):
        return []
    if mentions(name, "about_returns", "partly", "negation", "items"):
        return []
    if mentions(name, "money", "quantity"):
        has_status = any(mentions(other, "status") for other in log.columns)
        if has_status or not np.nan_to_num(log.all_numbers(name)).any():
            return []
        return [asking("keep", name, f"is a row with {name!r} above zero no purchase?", '["", 0]')]
    if undated := without_date(log, "keep", name, may_be_empty=bool(mentions(name, "time"))):
        return [undated]
    values = list(log.values(name))
    if (flags := flags_of(values)) is not None:
        return barring(log, "keep", name, [value for value in values if flags[value]], YES)
    if void := [value for value in values if _is_void(value) and len(words(value)) == 1]:
        return barring(log, "keep", name, void)
    return [asking("keep", name, f"is a row whose {name!r} is {listing(values, 3)} no purchase?", '""')]


def _child_rows(log: Sample, name: str) -> list[Choice]:
    """Rows that point to another row, as Magento's variants point to the line that was bought."""
    if "parent" not in words(name):
        return []
    parents = set(log.values(name)) - {"0"}
    lines = (other for other in log.columns if other != name and log.distinct(other) == log.rows)
    pointing = bool(parents) and any(log.among(other, parents).sum() > 0.9 * len(parents) for other in lines)
    if not (pointing or is_named(name, "parent_line")) or log.among(name, parents).all():
        return []
    rows = f"rows that have a {name!r}, since each repeats another row's purchase"
    return [requiring(log, "keep", name, ["", "0"], rows)]


def _other_lines(log: Sample, name: str) -> list[Choice]:
    """A column that tells an order's products from its shipping, fees and taxes."""
    if not mentions(name, "line_type") or mentions(name, "service") or log.distinct(name) > _MOST_VALUES:
        return []
    values = list(log.values(name))
    of_lines = any(mentions(value, "product") and not mentions(value, "service") for value in values)
    if not (of_lines or mentions(name, "line", "product")):
        return []
    return barring(log, "keep", name, [value for value in values if _is_service(value)])


def _services(log: Sample, item: str, names: Mapping[str, str]) -> list[Choice]:
    """Postage and the like. Where products' codes have digits, one without needs less to count as such."""
    ids = log.values(item)
    plain = [code for code in ids if not re.search(r"\d", code)]
    odd = set(plain) if 4 * len(plain) < len(ids) else set()
    found = [
        code
        for code in ids
        if _is_service(names.get(code, code))
        or (code in odd and (_is_service(code) or mentions(names.get(code, ""), "service")))
    ]
    if len(found) > max(5, len(ids) / 4):  # a shop that sells such things, or ids like post-1
        return []
    choices = []
    if found:
        shown = listing(dict.fromkeys(names.get(code, code) for code in found), 12, "and")
        choices.append(requiring(log, "keep", item, {"not": found}, f"lines that are no products: {shown}"))
    explained = {*found, *names}
    common = [code for code in plain if code in odd and ids[code] > log.rows / 100]
    if unnamed := [code for code in common if code not in explained]:
        question = f"is {listing(unnamed)} in {item!r} a product? The other codes have digits."
        choices.append(asking("keep", item, question, '{ not = ["POST"] }'))
    return choices


def _is_service(name: str) -> bool:
    rest = [word for word in words(name) if not word.isdigit()]
    return bool(mentions(name, "service")) and mentions(name, "service", "plain").issuperset(rest)
