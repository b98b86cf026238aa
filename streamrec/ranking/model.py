"""The ranker's shared state, as kernels see it."""

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.families.popularity import Trends
from streamrec.features.families.request import REST_OF_CART, STANDINGS, TASKS
from streamrec.features.families.words import Words
from streamrec.features.tables.pair_counts import Pairs
from streamrec.jit.compiler import inline, lean
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Struct
from streamrec.ranking.layout import (
    BIAS,
    DECLARED,
    DENSE,
    FIRST_LEVEL,
    GAINS,
    INPUTS,
    LINEAR_UNITS,
    OUTPUT,
    PER_LEVEL,
)
from streamrec.settings import Settings
from streamrec.settings.ranker import RankerSettings

SOFTMAX, LOGISTIC, HINGE = range(3)
LEFT_OUT, AS_IT_IS, AS_LOGARITHM = range(3)  # how an input enters
_CART_ITEMS = 1.5  # in a log whose baskets hold fewer on average, there are no carts to learn from
_LONG_LOG, _LEAST_EFFORT = 1_000_000, 0.25  # baskets
DIMENSIONS = LANES  # of an item's vector

# Places in `Model.tally`, of the goal's baskets that were heard: how many, their events, the number of the
# latest that was learned with no history, and how many were learned as carts. RANKED counts the baskets
# of any type that were learned as the goal.
GOAL_BASKETS, GOAL_EVENTS, LAST_GUEST, CARTS, RANKED = range(TALLY := 5)


class Recipe(Struct):
    """The settings, for kernels."""

    paper: bool
    collective: bool
    personal: bool
    history: bool
    trends: bool
    followers: bool
    context: bool
    moment: bool
    words: bool
    vectors: bool
    types: bool
    loss: int
    bits: int
    seed: int
    negatives: int
    rate: float
    l2: float
    span: int  # the inputs from this one on are always zero. It is a whole number of vectors
    forms: np.ndarray  # int32 an input: how it enters
    columns: np.ndarray  # int32 (TASKS, INPUTS): the inputs that a task can have
    widths: np.ndarray  # int64 a task: how many they are


class Weights(Struct):
    hashed: np.ndarray  # float32: each weight, then its AdaGrad sum; under the paper's preset, no sums
    dense: np.ndarray  # float32 (TASKS, DENSE). A cart's are added to the first, and have no gains
    sums: np.ndarray  # float32, like `dense`: fading AdaGrad sums
    served: np.ndarray  # float32: `dense`, averaged over its latest steps
    steps: np.ndarray  # int64 a task
    vectors: np.ndarray  # float32 (items, DIMENSIONS)
    vector_sums: np.ndarray  # float32 an item: its AdaGrad sum; 0 while it has no vector


class Model(Struct):
    """All that is shared between users."""

    recipe: Recipe
    weights: Weights
    items: Items
    words: Words
    trends: Trends
    covisits: Pairs  # between items
    kinds: Pairs  # between attribute values
    traits: Pairs  # from users' attribute values to items
    clock: np.ndarray
    crowd: np.ndarray
    tally: np.ndarray


@lean
def fills_carts(tally: np.ndarray) -> bool:
    """Whether context items are a cart. If not, they are the user's latest clicks."""
    return tally[GOAL_EVENTS] >= _CART_ITEMS * tally[GOAL_BASKETS]


@inline
def effort(tally: np.ndarray) -> float:
    """The share of the negatives, and of the extra turns, that a basket still gets.

    In a long log each lesson comes many times, so more baskets teach what more negatives would.
    """
    return min(max(np.sqrt(_LONG_LOG / (tally[RANKED] + 1)), _LEAST_EFFORT), 1.0)


def recipe_of(settings: Settings) -> Recipe:
    ranker, items = settings.ranker, settings.items
    paper, collective, personal = (
        ranker.preset == "paper",
        ranker.kernel != "personal",
        ranker.kernel != "collective",
    )
    given = {
        "cart": True,
        "types": settings.events.type,
        "words": items.name or items.text,
        "traits": settings.users.attributes,
    }

    def has(part: str, needs: str = "") -> bool:
        allowed = personal if part == "history" else collective
        return not paper and allowed and part not in ranker.without and all(map(given.get, needs.split()))

    forms = [
        (AS_LOGARITHM if one.is_count else AS_IT_IS) if has(one.part, one.needs) else LEFT_OUT
        for one in DECLARED
    ]
    columns, widths = np.zeros((TASKS, INPUTS), np.int32), np.zeros(TASKS, np.int64)
    for task, row in enumerate(columns):
        filled = enumerate(DECLARED[: FIRST_LEVEL + PER_LEVEL * len(items.attributes)])
        used = [at for at, one in filled if forms[at] and (task == REST_OF_CART or "cart" not in one.needs)]
        row[: len(used)], widths[task] = used, len(used)
    return Recipe(
        paper=paper,
        collective=collective,
        personal=personal,
        **{part: has(part) for part in ("history", "trends", "followers", "context", "moment", "vectors")},
        words=has("words", "words"),
        types=bool(settings.events.type),
        loss=("softmax", "logistic", "hinge").index(ranker.loss),
        bits=ranker.bits,
        seed=ranker.seed,
        negatives=ranker.negatives,
        rate=ranker.rate,
        l2=ranker.l2,
        span=min(-(-(FIRST_LEVEL + PER_LEVEL * len(items.attributes)) // LANES) * LANES, INPUTS),
        forms=np.array(forms, np.int32),
        columns=columns,
        widths=widths,
    )


def first_weights(settings: RankerSettings) -> Weights:
    paper, dense = settings.preset == "paper", np.zeros(DENSE, np.float32)
    dense[GAINS:] = 1
    dense[OUTPUT:GAINS].reshape(STANDINGS, LANES)[:, :LINEAR_UNITS] = np.eye(STANDINGS)
    if not paper:  # it starts as a blend of the simple rules: best-sellers, buy it again, what follows
        dense[:BIAS].reshape(-1, LANES)[:, :LINEAR_UNITS] = [[one.guess] for one in DECLARED]
    if not paper and "network" not in settings.without:  # a rectified unit that starts at zero stays there
        # The legacy generator is the one whose stream numpy promises never to change.
        noise = np.random.RandomState(divmod(settings.seed, 2**32)).uniform(-1, 1, (INPUTS + 1, LANES))
        dense[:OUTPUT].reshape(-1, LANES)[:, LINEAR_UNITS:] = noise[:, LINEAR_UNITS:] / 8
    tasks = np.stack([dense, np.zeros_like(dense)])
    return Weights(
        hashed=np.zeros((1 if paper else 2) << settings.bits, np.float32),
        dense=tasks,
        sums=np.ones((TASKS, DENSE), np.float32),
        served=tasks.copy(),
        steps=np.zeros(TASKS, np.int64),
        vectors=np.zeros((1, DIMENSIONS), np.float32),
        vector_sums=np.zeros(1, np.float32),
    )
