"""How a family declares its inputs and its counters. Offsets, strides and explanations follow from that."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.users import Users

_PURCHASE = re.compile("bought|buy|purchase|order|transaction|sale|paid", re.IGNORECASE)


class Facts(NamedTuple):
    """What a reason may draw on, when one item's score is explained."""

    model: Any  # the shared state, of which a family reads its own part
    users: Users
    user: int  # the row in `users`, or -1
    item: int
    time: int
    inputs: np.ndarray  # the family's, for this item
    in_context: bool
    last: str | None  # the name of the item just before the request
    cart: str  # the name of the item in the cart, or words for several
    goal: str | None  # the type of event that lists aim for, where the log has types
    types: Sequence[str]  # by their codes
    value: str = ""  # for a value's inputs: the attribute and the value

    @property
    def taken(self) -> str:
        return "bought" if _PURCHASE.search(self.goal or "bought") else "chosen"


Reason = Callable[[Facts], str]


class Input(NamedTuple):
    name: str
    part: str  # `ranker.without` leaves it out by this name
    reason: Reason | None  # how `explain` words its share of a score. Without one, it is baseline
    guess: float  # its weight before anything is learned
    is_count: bool  # a count x enters as log2(1 + x); anything else as it is
    needs: str  # "cart", "types", "words" or "traits", if it is zero without them


class Family:
    """Inputs that one kernel fills. Each declaration gives the input's column among the family's own."""

    def __init__(self, part: str, needs: str = "") -> None:
        self.part, self.needs = part, needs
        self.inputs: list[Input] = []

    def input(
        self,
        name: str,
        reason: Reason | None = None,
        guess: float = 0,
        is_count: bool = True,
        part: str = "",
        needs: str = "",
    ) -> int:
        self.inputs.append(Input(name, part or self.part, reason, guess, is_count, needs or self.needs))
        return len(self.inputs) - 1


class Columns:
    """The layout of a row of counters. Each declaration gives its offset; `width` is the stride."""

    def __init__(self) -> None:
        self.width = 0

    def add(self, width: int = 1) -> int:
        self.width += width
        return self.width - width


def times(count: float) -> str:
    return {1: "once", 2: "twice"}.get(round(count), f"{count:,.0f} times")


def ago(minutes: int) -> str:
    days = max(minutes, 0) // 1440
    return ("in the past day", "1 day ago", f"{days} days ago")[min(days, 2)]
