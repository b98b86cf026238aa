"""Which rows of a log are no choice of a product: the conditions of `events.keep`."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from streamrec.conditions import folded, read_conditions
from streamrec.pipelines.cli.init.samples import Choice, Sample, listing
from streamrec.pipelines.cli.init.vocabulary import mentions, rank, usual_voids, words
from streamrec.rows.matching import matching_rows
from streamrec.rows.times import UNREADABLE, read_times
from streamrec.rows.values import as_flags, as_numbers

_MOST_VALUES = 50  # of a status
_SCALES = {1: 0.5, 5: 3, 10: 6, 100: 60}  # the best rating, and the lowest that is a choice
_NO_DATE = re.compile(r"0000-00-00.*|0001-01-01.*|1970-01-01.*|NaT|-|0")


def propose_keep(log: Sample, item: str, names: Mapping[str, str]) -> list[Choice]:
    """Conditions, and questions about columns that may call for one. `names` are the items', by their ids."""
    choices = []
    for name in (name for name in log.columns if name not in log.used):
        rules = (_child_rows, _other_lines, _status, _taken_back, _dislikes, _ratings)
        if found := next(filter(None, (rule(log, name) for rule in rules)), None):
            log.used.add(name)
            choices += found
    choices += _services(log, item, names)
    for choice in choices:
        if choice.left_out is not None and choice.left_out.all():
            choice.remark = f"is any row a purchase? The sample has only {choice.remark}, and all are learned"
            choice.value = choice.left_out = None
    return choices


def _keep(log: Sample, name: str, condition: object, rows: str) -> list[Choice]:
    """A condition on a column. `rows` says which it leaves out."""
    kept = matching_rows(log.columns, read_conditions("keep", {name: condition}), log.rows)
    return [Choice("keep", condition, [name], remark=rows, left_out=~kept, entry=name)]


def _barring(log: Sample, name: str, seen: list[str], later: Iterable[str] = ()) -> list[Choice]:
    """A condition against some values of the sample, and some that a later export may bring."""
    barred = [*seen, *(value for value in dict.fromkeys(later) if folded(value) not in map(folded, seen))]
    rows = f"rows whose {name!r} is {listing(seen or barred[:1])}" + " or the like" * (not seen)
    return _keep(log, name, {"not": barred}, rows) if barred else []


def _ask(name: str, question: str, example: str) -> list[Choice]:
    remark = (
        f"{question} Those rows are learned; to leave some out, set keep to a condition such as {example}"
    )
    return [Choice("keep", None, [name], remark=remark, entry=name)]


def _status(log: Sample, name: str) -> list[Choice]:
    """A status is known by its column's name, or else by its values."""
    if not 0 < log.distinct(name) <= _MOST_VALUES or mentions(name, "other_status"):
        return []
    values = log.values(name)
    void = [value for value in values if _is_void(value)]
    unknown = [value for value in values if not mentions(value, "void", "sound", "partly")]
    telling = bool(void) and 2 * len(unknown) < len(values) > 1
    if not telling and (not mentions(name, "status") or mentions(name, "time", "taken_back")):
        return []
    if len(unknown) == len(values) and set(words(name)[-1:]) <= mentions(name, "maybe_a_place"):
        return []
    prefix = "wc-" * all(value.startswith("wc-") for value in values)  # as WooCommerce's tables have it
    choices = _barring(log, name, void, [prefix + status for status in usual_voids(values)])
    if unknown and len(values) > 1:
        question = f"does {listing(unknown)} in {name!r} mean that an order came to nothing?"
        choices += _ask(name, question, '{ not = ["a", "b"] }')
    return choices


def _is_void(status: str) -> bool:
    """ "Not paid" yet is still a choice, and so are "not cancelled" and "partly refunded"."""
    return bool(mentions(status, "void")) and not mentions(status, "partly", "negation")


def _taken_back(log: Sample, name: str) -> list[Choice]:
    """A date or a flag that is set where an order was cancelled, or was only a test."""
    said = set(words(name)) - {"is", "order"}
    unreal = bool(said) and said <= mentions(name, "unreal")
    if not (unreal or mentions(name, "taken_back")) or mentions(name, "about_returns", "partly", "negation"):
        return []
    values = list(log.values(name))
    if mentions(name, "money", "quantity"):
        told = any(mentions(other, "status") for other in log.columns)
        if told or not (as_numbers(log.texts[name]).fill_null(0).to_numpy() != 0).any():
            return []
        return _ask(name, f"is a row with {name!r} above zero no purchase?", '["", 0]')
    blanks = [value for value in values if _NO_DATE.fullmatch(value)]
    dates = pa.array([value for value in values if value not in (*blanks, "1")][:500], pa.string())
    if (read_times([dates], None, "UTC").values != UNREADABLE).all() and (
        len(dates) or mentions(name, "time")
    ):
        return _keep(log, name, ["", *blanks] if blanks else "", f"rows that have a {name!r}")
    if (flags := _flags(values)) is not None:
        return _barring(log, name, [value for value in values if flags[value]], ["true", "yes", "1"])
    if void := [value for value in values if _is_void(value) and len(words(value)) == 1]:
        return _barring(log, name, void)
    return _ask(name, f"is a row whose {name!r} is {listing(values, 3)} no purchase?", '""')


def _flags(values: list[str]) -> dict[str, bool] | None:
    flags = as_flags(pa.array(values, pa.string())).fill_null(0).to_numpy()
    return None if len(values) > 6 or np.isnan(flags).any() else dict(zip(values, map(bool, flags)))


def _dislikes(log: Sample, name: str) -> list[Choice]:
    """Thumbs and the like, as words or flags."""
    rating = rank(name, "rating") is not None and not log.is_numeric(name)
    if not (mentions(name, "liking") or rating) or not 1 < log.distinct(name) <= 6:
        return []
    values = list(log.values(name))
    if (flags := _flags(values)) is not None and len(values) <= 3:
        against = [value for value in values if not flags[value] and (value != "0" or "-1" not in values)]
        return _barring(log, name, against)
    if against := [value for value in values if mentions(value, "disliked")]:
        return _barring(log, name, against)
    if all(mentions(value, "liked") for value in values):
        return []
    return _ask(name, f"does {listing(values)} in {name!r} mean a dislike?", '{ not = ["down"] }')


def _ratings(log: Sample, name: str) -> list[Choice]:
    """The lower part of a scale. A row without a rating stays."""
    known = rank(name, "rating") is not None or (mentions(name, "rating") and not mentions(name, "average"))
    if not known or not log.filled(name) or not log.is_numeric(name):
        return []
    numbers = as_numbers(log.texts[name]).to_numpy(zero_copy_only=False)
    given = numbers[np.isfinite(numbers)]
    best = next((best for best in _SCALES if given.max() <= best), None)
    if best is None or (2 * given % 1).any():
        question = f"is {name!r}, from {given.min():g} to {given.max():g}, what the user thought of the item?"
        return _ask(name, question, f"{{ gte = {(given.min() + given.max()) / 2:.2g} }}")
    least = 0 if given.min() < 0 else _SCALES[best]
    unrated = best > 1 and least > 0 and (given == 0).mean() > 0.3  # so many zeros are no opinion
    rows = f"rows whose {name!r} is below {least:g}" + ", but for 0, which seems to mean unrated" * bool(
        unrated
    )
    if len(given) == log.rows and not unrated:
        return _keep(log, name, {"gte": least}, rows)
    low = np.arange(min(given.min(), 0.5 if unrated else 0), least, 0.5 if (given % 1).any() else 1)
    low = np.unique(np.append(np.ceil(low), given[(given < least) & ((given != 0) | (not unrated))]))
    return _keep(
        log, name, {"not": [f"{each:g}" for each in low if each < least and (each or not unrated)]}, rows
    )


def _child_rows(log: Sample, name: str) -> list[Choice]:
    """Rows that point to another row, as Magento's variants point to the line that was bought."""
    if "parent" not in words(name):
        return []
    parents = set(log.values(name)) - {"0"}
    lines = (other for other in log.columns if other != name and log.distinct(other) == log.rows)
    pointing = bool(parents) and any(log.among(other, parents).sum() > 0.9 * len(parents) for other in lines)
    if not (pointing or rank(name, "parent_line") is not None) or log.among(name, parents).all():
        return []
    rows = f"rows that have a {name!r}, since each repeats another row's purchase"
    return _keep(log, name, ["", "0"], rows)


def _other_lines(log: Sample, name: str) -> list[Choice]:
    """A column that tells an order's products from its shipping, fees and taxes."""
    if not mentions(name, "line_type") or mentions(name, "service") or log.distinct(name) > _MOST_VALUES:
        return []
    values = list(log.values(name))
    of_lines = any(mentions(value, "product") and not mentions(value, "service") for value in values)
    if not (of_lines or mentions(name, "line", "product")):
        return []
    return _barring(log, name, [value for value in values if _is_service(value)])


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
    shown = dict.fromkeys(names.get(code, code) for code in found)
    choices = _keep(log, item, {"not": found}, f"lines that are no products: {listing(shown, 12, 'and')}")
    unnamed = [
        code for code in plain if code in odd and code not in (*found, *names) and ids[code] > log.rows / 100
    ]
    question = f"is {listing(unnamed)} in {item!r} a product? The other codes have digits."
    return choices * bool(found) + _ask(item, question, '{ not = ["POST"] }') * bool(unnamed)


def _is_service(name: str) -> bool:
    rest = [word for word in words(name) if not word.isdigit()]
    known = mentions(name, "service", "plain")
    return bool(mentions(name, "service")) and known.issuperset(rest)
