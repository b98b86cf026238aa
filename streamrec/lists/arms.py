"""Which arm of an experiment a user is in, and the record of what they were shown."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from streamrec.features.hashing import hash_text
from streamrec.features.histories import Histories
from streamrec.features.users import ORIGIN
from streamrec.lists import shelves
from streamrec.lists.listing import Asked, Shop
from streamrec.records import VISITOR_MARK
from streamrec.results import Ranking
from streamrec.rows import id_text, instant
from streamrec.rows.guests import stand_ins
from streamrec.settings.experiments import Experiment
from streamrec.settings.inputs import EventSettings


class Exposure(NamedTuple):
    """A user saw a shelf."""

    experiment: str  # its `text`; empty if the shelf is under none
    user: str  # see `logged_id`
    arm: int | None
    time: int  # microseconds since 1970
    items: list[str]
    shelf: str
    is_ambiguous: bool


class Page(dict[str, Ranking]):
    """Lists by their shelves' names, and the exposures that whoever hands them out is to record."""

    exposures: tuple[Exposure, ...] = ()


def names_nobody(names: EventSettings, user: str) -> bool:
    """Whether an id is empty or stands for all guests, so that no purchase could ever be traced to it."""
    return not user or user.removeprefix(VISITOR_MARK) in stand_ins(names, None)


def logged_id(histories: Histories, names: EventSettings, user: str) -> tuple[str, bool]:
    """A request's `user` as the log would spell it, and whether that is ambiguous.

    `user` may be a visitor's id. Were a new one learned as an account's, it would hide that visitor.
    """
    if not names.visitor or user.startswith(VISITOR_MARK) or histories.number_of(int(hash_text(user))) >= 0:
        return user, False
    if histories.number_of(int(hash_text(VISITOR_MARK + user))) >= 0:
        return VISITOR_MARK + user, False
    return user, True


def arm_number(shop: Shop, experiment: Experiment, user: str) -> int:
    histories = shop.ranker.histories
    number = histories.find(user) if shop.settings.events.visitor else -1
    plain = user.removeprefix(VISITOR_MARK)
    if number < 0 or histories.hash_of(number) == hash_text(VISITOR_MARK + plain):
        return _arm_by_id(experiment, plain)
    # An account that began as a visitor goes by that visitor's id, so logging in moves nobody who is new.
    return experiment.arm_of(int(histories.totals(number)[ORIGIN]) % 2**64 or histories.hash_of(number))


@lru_cache(maxsize=2**14)  # a visit is several pages
def _arm_by_id(experiment: Experiment, user: str) -> int:
    return experiment.arm_of(int(hash_text(user)))


def page(shop: Shop, asked: Asked) -> Page:
    """`shelves.page`, with each shelf that is under an experiment in the form of the user's arm."""
    plain = {**asked, "record": True}  # the default, which no shelf is given
    names, user = shop.settings.events, id_text(asked["user"])
    if names_nobody(names, user):
        return Page(shelves.page(shop, plain))
    tested = {name: shop.experiments[name] for name in asked["shelves"] if name in shop.experiments}
    arms = {name: arm_number(shop, experiment, user) for name, experiment in tested.items()}
    found = _page_in_arms(shop, plain, arms) if arms else Page(shelves.page(shop, plain))
    if asked["record"]:
        user, is_ambiguous = logged_id(shop.ranker.histories, names, user)
        when = moment_of(names, asked["at"])
        for name, top in found.items():
            text = tested[name].text if name in tested else ""
            form = tested[name].arms[arms[name]].shelf if name in tested else shop.shelves[name]
            items = top.items.copy() if shelves.lists_items(form or {}) else []
            found.exposures += (Exposure(text, user, arms.get(name), when, items, name, is_ambiguous),)
    return found


def _page_in_arms(shop: Shop, asked: Asked, numbers: Mapping[str, int]) -> Page:
    """A page on which some shelves have the form of the arm with a number."""
    arms = {name: shop.experiments[name].arms[number] for name, number in numbers.items()}
    forms = {name: arm.shelf for name, arm in arms.items() if arm.shelf is not None}
    filled = [name for name in asked["shelves"] if name in forms or name not in arms]
    pin = asked["pin"] if filled[:1] == asked["shelves"][:1] else None
    lists = shelves.page(
        shop._replace(shelves={**shop.shelves, **forms}), {**asked, "shelves": filled, "pin": pin}
    )
    found = Page()
    for name in asked["shelves"]:
        found[name] = lists[name] if name in lists else shelves.empty_list(shop, asked)
    for name, arm in arms.items():
        vars(found[name])["arm"] = arm.name  # nobody else has the list yet, and a copy is slow
    return found


def moment_of(names: EventSettings, at: Any) -> int:
    """When a list is shown: now, however far the log's clock lags, or `at` an earlier time."""
    now = time.time_ns() // 1000
    return now if at is None else min(now, instant(at, names.timezone))
