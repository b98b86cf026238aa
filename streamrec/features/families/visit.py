"""The visit that a workspace is prepared for, as every family reads it."""

import numpy as np

from streamrec.features.users import GUEST, RECENT
from streamrec.jit.structs import Scalar, Struct

# The tasks: to predict the user's next goal event, or what else belongs in their cart.
NEXT_GOAL = 0
REST_OF_CART = 1
TASKS = 2

NO_EXAMPLE = -1  # as `example`: the visit is served, not learned from
NO_DRAW = -1  # as `draw`: the visit does not explore


class VisitState(Struct):
    recent: np.ndarray  # int32 (RECENT,): the user's latest items, latest first; -1 after them
    cart: np.ndarray  # int32 (RECENT,): the first `cart_size` are the items in the cart, latest first
    user = Scalar()  # the user's row, or GUEST
    time = Scalar()  # microseconds since 1970
    task = Scalar()
    example = Scalar()  # the number of the training example, which seeds its random draws, or NO_EXAMPLE
    is_for_list = Scalar()  # 1 to score what is worth showing, and 0 to predict what will be taken
    draw = Scalar()  # the seed of the random draw that explores, or NO_DRAW
    cart_size = Scalar()
    ordered_count = Scalar()  # how many of `recent` are in an order that means something
    last_item = Scalar()  # the first of those, or -1


def new_visit_state() -> VisitState:
    """The visit of a guest who has seen nothing."""
    visit = VisitState(recent=np.full(RECENT, -1, np.int32), cart=np.zeros(RECENT, np.int32))
    visit.user = GUEST
    visit.example = NO_EXAMPLE
    visit.draw = NO_DRAW
    visit.last_item = -1
    return visit
