"""How a family declares its inputs. The network's size, the forest's features and explanations follow."""

import re
from collections.abc import Callable, Sequence
from enum import Flag, StrEnum, auto
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.families.entries import MINUTES_A_DAY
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
        """The verb for a goal event."""
        if self.goal is None or _PURCHASE.search(self.goal):
            return "bought"
        return "chosen"


Reason = Callable[[Facts], str]


class Signal(StrEnum):
    """A group of inputs. The setting `ranker.without` leaves groups out by these names."""

    HISTORY = auto()
    TRENDS = auto()
    FOLLOWERS = auto()
    CONTEXT = auto()
    MOMENT = auto()
    WORDS = auto()
    VECTORS = auto()
    TERMS = auto()  # the sums of the hashed terms, which no setting leaves out


class Needs(Flag):
    """What an input needs of the log or the visit. Without it the input is zero, and is not computed."""

    NOTHING = 0
    CART = auto()
    TYPES = auto()
    WORDS = auto()
    TRAITS = auto()


class Input(NamedTuple):
    name: str
    signal: Signal
    reason: Reason | None  # how `explain` words its share of a score. Without one, it is baseline
    initial_weight: float  # before anything is learned
    is_count: bool  # a count x enters the network as log2(1 + x); anything else as it is
    needs: Needs
    for_forest: bool  # whether the re-ranking forest has it as a feature


class Family:
    """Inputs that one kernel fills. The arguments are the defaults of its inputs."""

    def __init__(self, signal: Signal, needs: Needs = Needs.NOTHING) -> None:
        self._signal = signal
        self._needs = needs
        self._inputs: list[Input] = []
        self._closed = False

    def input(
        self,
        name: str,
        reason: Reason | None = None,
        *,
        initial_weight: float = 0,
        is_count: bool = True,
        signal: Signal | None = None,
        needs: Needs = Needs.NOTHING,
        for_forest: bool = True,
    ) -> int:
        """Declare an input, and return its column among the family's own."""
        if self._closed:
            raise ValueError(
                f"Declare the input {name!r} in its family's file: the inputs are laid out by now."
            )
        needs |= self._needs
        if Needs.CART in needs:  # the forest learns from visits without a cart
            for_forest = False
        declared = Input(name, signal or self._signal, reason, initial_weight, is_count, needs, for_forest)
        self._inputs.append(declared)
        return len(self._inputs) - 1

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(self._inputs)

    def close(self) -> tuple[Input, ...]:
        """End the declarations, since a later input would lie in the next family's columns."""
        self._closed = True
        return self.inputs


def times(count: float) -> str:
    return {1: "once", 2: "twice"}.get(round(count), f"{count:,.0f} times")


def ago(minutes: int) -> str:
    days = minutes // MINUTES_A_DAY
    if days < 1:
        return "in the past day"
    return "1 day ago" if days == 1 else f"{days} days ago"
