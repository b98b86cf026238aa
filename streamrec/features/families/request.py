"""What kernels keep during one request. Stamps tell old entries from new, so nothing needs resetting."""

import numpy as np

from streamrec.features.users import PLACES, RECENT
from streamrec.jit.compiler import inline
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Struct

# Places in `Request.state`. WHO is the user's row, or -1. STAMP rises with each request. ORDERED counts
# the latest items whose order means something, and LAST is the first of them, or -1. SERVES is 0 while a
# basket is learned.
(
    WHO,
    NOW,
    TASK,
    SERVES,
    STAMP,
    IN_CART,
    ORDERED,
    LAST,
    VALUES_MET,
    ID_CONTEXTS,
    VALUE_CONTEXTS,
    SOURCES,
    BRIDGES,
    CART_VALUES,
    PAST,
) = range(STATE := 15)

NEXT_GOAL, REST_OF_CART = range(TASKS := 2)  # what is wanted

MOST_CONTEXTS = 512
MOST_PAST = 256
HEAD = 2048  # the best sellers that are kept in order
_MOST_BRIDGES = 16
_MOST_CART_VALUES = 128
CART_WORDS = 1024  # slots


class Request(Struct):
    state: np.ndarray  # int64
    recent: np.ndarray  # int32 (RECENT,): the user's latest items, latest first; -1 after them
    cart: np.ndarray  # int32 (RECENT,): latest first
    common: np.ndarray  # float32 (INPUTS,): the inputs that are the same for every item; 0 for the others
    now: np.ndarray  # float32 (PLACES,): the circumstances, as `habits` has them
    unusual: np.ndarray  # float32 (4,): 1 over the user's density at each point, and over their smallness
    bridges: np.ndarray  # int32: the last item's strongest followers, strongest first
    bridge_shares: np.ndarray  # float32, like `bridges`: what turns its counts into an input
    sources: np.ndarray  # int64 (RECENT, 2): where each recent item's co-visits start, and their words
    source_weights: np.ndarray  # float32 (RECENT, 6): what turns its counts into inputs
    cart_draws: np.ndarray  # float32 (1,): the negatives that are drawn for each item of the cart
    cart_values: np.ndarray  # int32: the distinct attribute values in the cart, by attribute
    cart_words: np.ndarray  # int32 (CART_WORDS,): each word of the cart plus one, by its lowest bits
    past: np.ndarray  # int32 (MOST_PAST,): items of the user's history, or an even sample of them
    past_weights: np.ndarray  # float32, like `past`
    network: np.ndarray  # float32: the dense weights that score this request
    blends: np.ndarray  # float32: blends of items' vectors
    slots: np.ndarray  # int64 (2, MOST_CONTEXTS): the context tokens that multiply ids, and values
    amounts: np.ndarray  # float32, like `slots`: each token's sign, value and gain
    groups: np.ndarray  # int32, like `slots`
    # Each attribute value is worked out once a request, and gets the next row of `value_rows`.
    value_place: np.ndarray  # int64 a value: STAMP << 32 | its row
    value_number: np.ndarray  # int32 a row
    value_token: np.ndarray  # int32 a row
    value_rows: np.ndarray  # float32 (rows, PER_LEVEL): its inputs
    value_terms: np.ndarray  # float32 a row: the sum of its hashed terms
    akin: np.ndarray  # int32 scratch, a row
    item_place: np.ndarray  # int64 an item: STAMP << 32 | its row among the candidates
    steps: np.ndarray  # float32 (3, values or rows) scratch
    bands: np.ndarray  # int32 scratch, for each best seller
    tally: np.ndarray  # int64 (256,) scratch
    # The items that are being scored, a batch at a time.
    entries: np.ndarray  # int64 a row: the user's entry for it, or -1
    standing: np.ndarray  # int32 a row: UNSEEN, TAKEN or OPEN
    reach: (
        np.ndarray
    )  # float32 a row: how often the draws among the sources' co-visits are expected to give it
    item_token: np.ndarray  # int32 a row
    inputs: np.ndarray  # float32 (rows, INPUTS)
    hidden: np.ndarray  # float32 (rows, LANES)


# How an item stands with a user. It is OPEN if they have touched it since they last took it, if ever.
UNSEEN, TAKEN, OPEN = range(STANDINGS := 3)


def blank_request(items: int, values: int, batch: int, inputs: int, per_value: int, dense: int) -> Request:
    """Scratch space for a catalogue of up to so many items and values, scored `batch` items at a time."""
    return Request(
        state=np.zeros(STATE, np.int64),
        recent=np.zeros(RECENT, np.int32),
        cart=np.zeros(RECENT, np.int32),
        common=np.zeros(inputs, np.float32),
        now=np.zeros(PLACES, np.float32),
        unusual=np.zeros(4, np.float32),
        bridges=np.zeros(_MOST_BRIDGES, np.int32),
        bridge_shares=np.zeros(_MOST_BRIDGES, np.float32),
        sources=np.zeros((RECENT, 2), np.int64),
        source_weights=np.zeros((RECENT, 6), np.float32),
        cart_draws=np.zeros(1, np.float32),
        cart_values=np.zeros(_MOST_CART_VALUES, np.int32),
        cart_words=np.zeros(CART_WORDS, np.int32),
        past=np.zeros(MOST_PAST, np.int32),
        past_weights=np.zeros(MOST_PAST, np.float32),
        network=np.zeros(dense, np.float32),
        blends=np.zeros(8 * LANES, np.float32),
        slots=np.zeros((2, MOST_CONTEXTS), np.int64),
        amounts=np.zeros((2, MOST_CONTEXTS), np.float32),
        groups=np.zeros((2, MOST_CONTEXTS), np.int32),
        value_place=np.zeros(values, np.int64),
        value_number=np.zeros(values, np.int32),
        value_token=np.zeros(values, np.int32),
        value_rows=np.zeros((values, per_value), np.float32),
        value_terms=np.zeros(values, np.float32),
        akin=np.zeros(values, np.int32),
        item_place=np.zeros(items, np.int64),
        steps=np.zeros((3, max(values, batch)), np.float32),
        bands=np.zeros(HEAD, np.int32),
        tally=np.zeros(256, np.int64),
        entries=np.zeros(batch, np.int64),
        standing=np.zeros(batch, np.int32),
        reach=np.zeros(batch, np.float32),
        item_token=np.zeros(batch, np.int32),
        inputs=np.zeros((batch, inputs), np.float32),
        hidden=np.zeros((batch, LANES), np.float32),
    )


@inline
def value_row(request: Request, value: int) -> np.uint32:
    return np.uint32(request.value_place[np.uint32(value)])


@inline
def meet_value(request: Request, value: int) -> None:
    """Give a value the next row, if this request has not met it."""
    state = request.state
    if request.value_place[np.uint32(value)] >> 32 != state[STAMP]:
        request.value_place[value] = state[STAMP] << 32 | state[VALUES_MET]
        request.value_number[state[VALUES_MET]] = value
        state[VALUES_MET] += 1
