"""Which arm of an experiment a user is in, and the record of what they were shown."""

import time
from functools import lru_cache
from typing import NamedTuple

from streamrec.features.hashing import hash_text
from streamrec.features.users import ORIGIN
from streamrec.lists import shelves
from streamrec.lists.listing import Asked, Shop
from streamrec.records import VISITOR_MARK
from streamrec.results import Ranking
from streamrec.rows import id_text, instant
from streamrec.rows.guests import stand_ins
from streamrec.settings.experiments import Experiment


class Exposure(NamedTuple):
    """A user saw a shelf that is under an experiment."""

    experiment: str  # its `text`
    user: str  # the id that the request gave
    arm: int
    time: int  # microseconds since 1970
    items: list[str]


class Page(dict[str, Ranking]):
    """Lists by their shelves' names, and the exposures that whoever hands them out is to record."""

    exposures: tuple[Exposure, ...] = ()


def arm_number(shop: Shop, experiment: Experiment, asked: Asked) -> int | None:
    """None for a request that names nobody: no purchase could ever be traced to it."""
    user = id_text(asked["user"])
    if not user or user.removeprefix(VISITOR_MARK) in stand_ins(shop.settings.events, None):
        return None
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
    tested, filled, forms = [], [], dict(shop.shelves)
    for name in asked["shelves"]:
        experiment = shop.experiments.get(name)
        if experiment and (number := arm_number(shop, experiment, asked)) is not None:
            tested.append((experiment, number))
            if (form := experiment.arms[number].shelf) is None:
                continue
            forms[name] = form
        filled.append(name)
    if not tested:
        return Page(shelves.page(shop, plain))
    plain["shelves"] = filled
    if filled[:1] != asked["shelves"][:1]:
        plain["pin"] = None
    lists, found = shelves.page(shop._replace(shelves=forms), plain), Page()
    for name in asked["shelves"]:
        found[name] = lists[name] if name in lists else shelves.empty_list(shop, asked)
    for experiment, number in tested:
        top = found[experiment.shelf]
        vars(top)["arm"] = experiment.arms[number].name  # nobody else has the list yet, and a copy is slow
        if asked["record"]:
            user, when = id_text(asked["user"]), _moment(shop, asked)
            found.exposures += (Exposure(experiment.text, user, number, when, top.items.copy()),)
    return found


def _moment(shop: Shop, asked: Asked) -> int:
    now = time.time_ns() // 1000
    return now if asked["at"] is None else min(now, instant(asked["at"], shop.settings.events.timezone))
