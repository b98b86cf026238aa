"""The state that all users share, as kernels see it."""

import numpy as np

from streamrec.features.clock import LogClock
from streamrec.features.families.batch import STANDINGS
from streamrec.features.families.popularity import Trends
from streamrec.features.families.shown import JUST_PASSED_OVER, PASSED_OVER, RESPONSE_RATE
from streamrec.features.families.visit import TASKS
from streamrec.features.families.words import Words
from streamrec.features.influence import UsualActivity
from streamrec.features.items import Items
from streamrec.features.tables.item_vectors import ItemVectors
from streamrec.features.tables.pair_counts import Pairs
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.layout import CORRECTIONS, DENSE, GAINS, LINEAR_UNITS, OF_SHOWN, OUTPUT, PLACE, TRUST

SOFTMAX, LOGISTIC, HINGE = range(3)  # the losses
LEFT_OUT, AS_IT_IS, AS_LOGARITHM = range(3)  # how an input enters the network

_CART_ITEMS = 1.5  # in a log whose baskets hold fewer on average, there are no carts to learn from
_LONG_LOG = 1_000_000  # baskets
_LEAST_EFFORT = 0.25


class Recipe(Struct):
    """The settings, for kernels."""

    paper: bool  # the context tokens, the sampler and the learner are those of `streamrec.ranking.paper`
    collective: bool  # there are terms and inputs that users share
    personal: bool  # there are terms and inputs that are keyed by the user
    uses_recent: bool  # a visit's context begins with the user's latest items
    uses_carts: bool  # context items can be a cart; otherwise they are always the latest clicks
    ids_beside_values: bool  # an item has terms for its id even if it has attribute values
    # Whether each group of inputs is computed.
    history: bool
    trends: bool
    followers: bool
    context: bool
    moment: bool
    words: bool
    vectors: bool
    types: bool  # the log has event types
    loss: int
    bits: int  # there are up to 2 ** bits hashed weights: see `streamrec.ranking.growth`
    weight_stride: int  # 2 if each hashed weight is followed by its AdaGrad sum, and otherwise 1
    seed: int
    negatives: int
    rate: float
    l2: float
    span: int  # the inputs from this one on are always zero. It is a whole number of vectors
    forms: np.ndarray  # int32 an input: how it enters
    columns: np.ndarray  # int32 (TASKS, INPUTS): the inputs that a task can have
    widths: np.ndarray  # int64 a task: how many they are


class Weights(Struct):
    hashed: np.ndarray  # float32: see `Recipe.weight_stride`
    dense: np.ndarray  # float32 (TASKS, DENSE). A cart's are added to those of NEXT_GOAL, and have no gains
    sums: np.ndarray  # float32, like `dense`: decayed AdaGrad sums
    served: np.ndarray  # float32: `dense`, averaged over its latest steps
    steps: np.ndarray  # int64 a task: the steps that its dense weights have taken
    correction: np.ndarray  # float32 (CORRECTIONS,): what the responses to shown lists have taught
    correction_sums: np.ndarray  # float32, like `correction`: decayed AdaGrad sums
    correction_steps: np.ndarray  # int64 (1,)


class LearningProgress(Struct):
    """How much has been learned. Baskets that an overactive user's sampling left out do not count."""

    goal_baskets = Scalar()
    goal_events = Scalar()  # the distinct items in those baskets
    last_guest = Scalar()  # `goal_baskets` when a basket was last learned with no history
    carts = Scalar()  # the baskets that were also learned as carts
    ranked = Scalar()  # the baskets of any grade that were learned as the goal
    shown_lists = Scalar()  # the lists that named users were shown


class Model(Struct):
    recipe: Recipe
    weights: Weights
    vectors: ItemVectors
    items: Items
    words: Words
    trends: Trends
    covisits: Pairs  # between items
    value_pairs: Pairs  # between attribute values
    traits: Pairs  # from users' attribute values to items
    clock: LogClock
    usual_activity: UsualActivity
    progress: LearningProgress


def initial_correction() -> np.ndarray:
    """The weights before any list has had a response. They take the ranker at its word."""
    weights = np.zeros(CORRECTIONS, np.float32)
    weights[[TRUST, PLACE]] = 1
    weights[OF_SHOWN + PASSED_OVER] = -0.5
    weights[OF_SHOWN + JUST_PASSED_OVER] = -0.5
    weights[OF_SHOWN + RESPONSE_RATE] = 0.5
    return weights


def blank_weights(recipe: Recipe, bits: int) -> Weights:
    """Weights that score every item 0. Each gain is 1, and each standing passes on its own linear unit."""
    dense = np.zeros((TASKS, DENSE), np.float32)
    dense[0, GAINS:] = 1
    dense[0, OUTPUT:GAINS].reshape(STANDINGS, LANES)[:, :LINEAR_UNITS] = np.eye(STANDINGS)
    return Weights(
        hashed=np.zeros(recipe.weight_stride << bits, np.float32),
        dense=dense,
        sums=np.ones((TASKS, DENSE), np.float32),
        served=dense.copy(),
        steps=np.zeros(TASKS, np.int64),
        correction=initial_correction(),
        correction_sums=np.zeros(CORRECTIONS, np.float32),
        correction_steps=np.zeros(1, np.int64),
    )


@no_alloc_kernel
def has_carts(progress: LearningProgress) -> bool:
    """Whether the log's baskets are large enough for carts. If not, context items are the latest clicks."""
    return progress.goal_events >= _CART_ITEMS * progress.goal_baskets


@inline
def effort(progress: LearningProgress) -> float:
    """The share of the negatives, and of the extra examples, that a basket still gets.

    In a long log each pattern comes many times, so more baskets teach what more negatives would.
    """
    return min(max(np.sqrt(_LONG_LOG / (progress.ranked + 1)), _LEAST_EFFORT), 1.0)
