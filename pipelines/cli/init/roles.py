"""Which columns of a log hold its users and its items. Names propose, and the sample's values decide."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init import checks
from streamrec.pipelines.cli.init.choices import Choice, listing
from streamrec.pipelines.cli.init.refusals import BASKET_A_LINE
from streamrec.pipelines.cli.init.samples import NAMED, Sample
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions, words

_MEANINGS = {"user": "who chose", "item": "what was chosen"}
# A variant may have two ids, as its parent's row and its own do. Few users have two.
_SLACK = {"user": 1.5, "item": 2.0}
_FEWEST_ORDERS = 10
_LEAST_LISTED = 0.3  # the share of a column's ids that the catalogue must have. Its sample may lack many
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"


class Pick(NamedTuple):
    """The outcome for one role: a choice, or the reasons why there is none."""

    choice: Choice | None
    reasons: Sequence[str] = ()


def propose_user_and_item(log: Sample, given: Mapping[str, str], catalogue: Sample | None) -> list[Choice]:
    """`user`, `item` and perhaps `visitor`. `given` holds the columns that the user has named."""
    log.used.update(given.values())
    candidates = user_columns(log)
    most = max((log.distinct(name) for name in candidates if not mentions(name, "visit")), default=0)
    fault = partial(checks.user_fault, log, order=_order(log), most_users=most)
    users = _pick(log, "user", given, candidates, fault)
    user = users.choice.columns[0] if users.choice else ""
    fault = partial(checks.item_fault, log, user=user)
    items = _pick(log, "item", given, _listed_first(log, item_columns(log), catalogue), fault)
    if not users.choice or not items.choice:
        raise _refusal(log, {"user": users, "item": items})
    return [users.choice, *_visitor(log, users.choice), items.choice]


def user_columns(log: Sample) -> list[str]:
    """The candidates: accounts, then what stands in for an account, then names that only hint at a user."""
    stand_ins = log.named("visitor") + log.named("stand_in")
    stand_ins.sort(key=lambda name: (log.filled(name) < 0.5, not mentions(name, "email")))
    stand_ins = [name for name in stand_ins if not mentions(name, "device")]
    accounts = [name for name in log.named("user") if not is_named(name, "visitor", "stand_in")]
    return list(dict.fromkeys([*accounts, *stand_ins, *log.named("user", hinted=True)]))


def item_columns(log: Sample) -> list[str]:
    """The candidates: ids, then names, then columns that only hint at an item."""
    known, hinted = log.named("item"), log.named("item", hinted=True)
    if log.holder:
        found = dict.fromkeys([*known, *log.named("key"), *log.named("item_name"), *hinted])
        return [name for name in found if name.startswith(f"{log.holder}.")]
    hinted = [name for name in hinted if not is_named(name, "basket", "user")]
    return list(dict.fromkeys([*known, *log.named("item_name"), *hinted]))


def basket_columns(log: Sample) -> list[str]:
    """The candidates. Shopify calls an order's number its Name."""
    lines = any(words(name)[:1] in [("lineitem",), ("line",)] for name in log.columns)
    orders = [name for name in log.unused() if words(name) == ("name",) and (lines or log.share(name, "^#"))]
    return orders + log.named("basket", hinted=True)


def ways_forward(log: Sample) -> str:
    """What else may help where a column is not found, as sentences that end an error."""
    advice = ""
    if cells := [name for name in log.unused() if log.share(name, checks.JSON) > 0.5]:
        advice += (
            f" There is JSON in a cell of {listing(cells, 3, 'and')}. If the value lies within, export it "
            "as a column of its own, or take it out in events.query with json_extract_string."
        )
    if any(is_named(name, "basket") or mentions(name, "identifier") for name in log.columns):
        advice += " If orders and their lines are two tables, pass the other with --join FILE."
    return advice


def _order(log: Sample) -> str:
    """A column that evidently numbers orders: it goes by that name, and each value has one time."""
    time = log.best_named("time")
    for name in log.named("basket"):
        if time and log.determines(name, time) and log.distinct(name) >= log.distinct(time) >= _FEWEST_ORDERS:
            return name
    return ""


def _pick(
    log: Sample, role: str, given: Mapping[str, str], candidates: list[str], fault: Callable[[str], str]
) -> Pick:
    """The first candidate without a fault, unless another is as good and says something else."""
    if name := given.get(role):
        doubt = f"{name!r} {problem}" if (problem := fault(name)) else _rounded(log, name)
        return Pick(Choice(role, name, [name], doubt=doubt))
    faults = {name: fault(name) for name in candidates}
    sound = [name for name in candidates if not faults[name]]
    better = candidates[: candidates.index(sound[0])] if sound else candidates
    reasons = [f"{name!r} {faults[name]}" for name in better]
    if not sound:
        return Pick(None, reasons)
    name, *others = sound
    if not _is_named(log, name, role) and any(_is_named(log, other, role) for other in better):
        return Pick(None, [*reasons, f"{name!r} fits only by a part of its name"])
    if rivals := _rivals(log, role, name, others, fault):
        return Pick(None, [*reasons, f"{listing([name, *rivals], last='and')} fit alike, and they disagree"])
    (choice,) = log.choose(role, sound)
    choice.doubt = _rounded(log, name)
    if not _is_named(log, name, role):
        choice.doubt = f"{name!r} was chosen by a part of its name; if it is wrong, pass --{role} COLUMN"
    elif reasons and not choice.doubt:
        choice.doubt = f"{name!r} was chosen, since {reasons[0]}"
    return Pick(choice)


def _is_named(log: Sample, name: str, role: str) -> bool:
    alike = ("visitor", "stand_in") if role == "user" else ("item_name", "key")
    return log.fit(name, role) >= NAMED or is_named(name, *alike)


def _rivals(log: Sample, role: str, name: str, others: list[str], fault: Callable[[str], str]) -> list[str]:
    """The columns with as good a claim to the role as `name`, which would give another model."""
    if _is_named(log, name, role):
        peers = [other for other in others if min(log.fit(other, role), log.fit(name, role)) >= NAMED]
        peers = [other for other in peers if not is_named(other, "visitor", "stand_in")]
        return [other for other in peers if checks.disagree(log, name, other, slack=_SLACK[role])]
    peers = [other for other in others if log.fit(other, role) >= log.fit(name, role)]
    if role == "item":  # it may be a mere attribute of a column whose name says nothing
        finer = (other for other in log.unused() if log.determines(other, name) and not fault(other))
        peers += [other for other in finer if not mentions(other, "descriptive", "time", "measure")]
    return [other for other in dict.fromkeys(peers) if checks.disagree(log, name, other)]


def _listed_first(log: Sample, candidates: list[str], catalogue: Sample | None) -> list[str]:
    """Of a log's several ids for an item, those that the catalogue also has come first."""
    if catalogue is None:
        return candidates
    keys = [catalogue.ids(key) for key in catalogue.named("key", hinted=True)]

    def is_listed(name: str) -> bool:
        return any(pc.mean(pc.is_in(log.ids(name), listed)).as_py() > _LEAST_LISTED for listed in keys)

    return sorted(candidates, key=lambda name: not (log.fit(name, "item") >= NAMED and is_listed(name)))


def _visitor(log: Sample, user: Choice) -> list[Choice]:
    """The column that stands in for a user who is not logged in."""
    unknown = checks.people(log, user.columns[0]) < 0
    candidates = [] if is_named(user.columns[0], "visitor") else log.named("visitor")
    candidates += [name for name in log.named("stand_in") if log.has(name)[unknown].any()]
    faults = {name: checks.visitor_fault(log, name, user.columns[0]) for name in candidates}
    sound = [name for name in candidates if not faults[name]]
    user.others = [name for name in user.others if name not in candidates]
    if candidates and not sound:
        return [Choice("visitor", None, remark=f"none, since {candidates[0]!r} {faults[candidates[0]]}")]
    return log.choose("visitor", sound)


def _rounded(log: Sample, name: str) -> str:
    if log.share(name, _ROUNDED):
        return "a spreadsheet has rounded ids to the form 4.00638E+12; export them again as text"
    return ""


def _refusal(log: Sample, picks: Mapping[str, Pick]) -> InputError:
    missing = [role for role, pick in picks.items() if not pick.choice]
    reasons = [reason for role in missing for reason in picks[role].reasons[:4]]
    if missing == ["user"] and not reasons:
        if log.unnested and not log.named("time", hinted=True):
            return InputError(f"{log.name} {BASKET_A_LINE}")
        orders = basket_columns(log)
        alone = f" To learn from each order alone, pass --user {orders[0]!r}." if orders else ""
        return InputError(
            f"{log.name} seems to have no customer column; it has {log.listed}. If one says who chose, "
            f"name it with --user COLUMN.{alone}{ways_forward(log)}"
        )
    meanings = " and which says ".join(_MEANINGS[role] for role in missing)
    because = f": {'; '.join(reasons)}" if reasons else ""
    options = " and ".join(f"--{role} COLUMN" for role in missing)
    header = " If the file has no header, name its columns with --columns A,B,C." if len(missing) > 1 else ""
    return InputError(
        f"Cannot tell which column of {log.name} says {meanings}{because}. It has {log.listed}. "
        f"Settle it with {options}.{ways_forward(log)}{header}"
    )
