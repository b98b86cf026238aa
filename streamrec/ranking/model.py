"""The ranker's state as kernels see it, and the layout of its inputs."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.followers import Followers
from streamrec.features.trends import Trends
from streamrec.ranking.lanes import LANES
from streamrec.sections.ranker import RankerSettings

# A hashed term is a context token times an item token. These are the two kinds of item token,
BY_ID, BY_VALUE = range(2)
# and the groups of context tokens. Each pair of kind and group has a learned gain.
EVERYONE, USER, LAST_VALUES, LAST_ITEM, EARLIER_ITEMS, OCCASION, USER_VALUES, MOMENT, LAST_TWO, SPARE = range(
    10
)
GROUPS = 10

# The dense inputs. Each counter x enters as log2(1 + x); the first two are the sums of hashed terms.
_ITEM_INPUTS = (
    "id terms",
    "attribute terms",
    "seen",
    "taken in weeks",
    "taken in months",
    "share of baskets",
    "share of latest baskets",
    "days since",
    "baskets since",
    "cycles since",
    "sold in hours",
    "sold in days",
    "sold in weeks",
    "first tries",
    "repeat rate",
    "comes next",
    "follows latest",
    "follows any",
    "follows more than chance",
    "user's baskets",
    "user's pause",
    "user's repeat rate",
    "user's basket size",
)
(
    ID_TERMS,
    VALUE_TERMS,
    SEEN,
    IN_WEEKS,
    IN_MONTHS,
    SHARE,
    LATEST_SHARE,
    DAYS_SINCE,
    BASKETS_SINCE,
    CYCLES_SINCE,
    SOLD_HOURS,
    SOLD_DAYS,
    SOLD_WEEKS,
    FIRST_TRIES,
    REPEAT_RATE,
    COMES_NEXT,
    FOLLOWS_LATEST,
    FOLLOWS_ANY,
    FOLLOWS_LIFT,
    USER_BASKETS,
    USER_PAUSE,
    USER_REPEATS,
    USER_BASKET_SIZE,
) = range(len(_ITEM_INPUTS))
FIRST_LEVEL = len(_ITEM_INPUTS)
LEVELS = 6  # the attributes that have counters; any further ones have hashed terms alone
_LEVEL_INPUTS = ("share of baskets", "share of latest baskets", "recency in days", "recency in baskets")
PER_LEVEL = len(_LEVEL_INPUTS)
INPUT_NAMES = _ITEM_INPUTS + tuple(
    f"attribute {n + 1} {name}" for n in range(LEVELS) for name in _LEVEL_INPUTS
)
INPUTS = len(INPUT_NAMES)

# The dense weights lie end to end, so that one vector loop steps them all. These are their offsets.
HIDDEN = 0  # (INPUTS, LANES)
BIAS = HIDDEN + INPUTS * LANES
OUTPUT = BIAS + LANES  # (unseen or seen, LANES)
GAINS = OUTPUT + 2 * LANES  # (2, GROUPS)
DENSE = GAINS + 2 * GROUPS

LINEAR_UNITS = 2

SOFTMAX, LOGISTIC, HINGE = range(3)


class Recipe(NamedTuple):
    """The settings, for kernels."""

    paper: bool
    collective: bool
    personal: bool
    history: bool
    trends: bool
    followers: bool
    context: bool
    moment: bool
    loss: int
    bits: int
    seed: int
    negatives: int
    rate: float
    l2: float
    inputs: int  # how many of the dense inputs this catalogue can fill
    knobs: np.ndarray
    ticks: np.ndarray


class Weights(NamedTuple):
    hashed: np.ndarray  # float32: each weight, then its AdaGrad sum; under the paper's preset, no sums
    dense: np.ndarray  # float32 (DENSE,)
    sums: np.ndarray  # float32 (DENSE,): fading AdaGrad sums


class Model(NamedTuple):
    """All that is shared between users."""

    recipe: Recipe
    weights: Weights
    items: Items
    trends: Trends
    followers: Followers


KNOBS = np.zeros(64, np.float32)
TICKS = np.zeros(32, np.int64)
for _place, _value in {0:.25, 1:.5, 2:.5, 3:.3, 4:.3, 5:.3, 6:.2, 7:.2, 8:.1, 9:0, 10:.4, 11:2, 12:0, 13:2, 14:.8, 15:8, 16:1, 17:0, 18:0, 19:0,
   20:2, 21:10, 22:1, 23:1, 24:20, 26:.3, 27:.2, 28:0, 30:1, 31:1, 32:.0003, 33:.025, 34:.03, 35:.1, 36:.02, 38:.5}.items():
    KNOBS[_place] = _value


def recipe_of(settings: RankerSettings, attributes: int) -> Recipe:
    paper, collective, personal = (
        settings.preset == "paper",
        settings.kernel != "personal",
        settings.kernel != "collective",
    )

    def has(part: str) -> bool:
        return not paper and part not in settings.without

    return Recipe(
        paper=paper,
        collective=collective,
        personal=personal,
        history=has("history") and personal,
        trends=has("trends") and collective,
        followers=has("followers") and collective,
        context=has("context") and collective,
        moment=has("moment") and collective,
        loss=("softmax", "logistic", "hinge").index(settings.loss),
        bits=settings.bits,
        seed=settings.seed,
        negatives=settings.negatives,
        rate=settings.rate,
        l2=settings.l2,
        inputs=FIRST_LEVEL + PER_LEVEL * min(attributes, LEVELS),
        knobs=KNOBS,
        ticks=TICKS,
    )


def first_weights(settings: RankerSettings) -> Weights:
    paper = settings.preset == "paper"
    hashed, dense = np.zeros((1 if paper else 2) << settings.bits, np.float32), np.zeros(DENSE, np.float32)
    dense[GAINS:] = 1
    dense[OUTPUT:GAINS].reshape(2, LANES)[:, :LINEAR_UNITS] = [[KNOBS[23], 0], [0, KNOBS[23]]]
    if not paper and "network" not in settings.without:  # a rectified unit that starts at zero stays there
        # The legacy generator is the one whose stream numpy promises never to change.
        noise = np.random.RandomState(divmod(settings.seed, 2**32)).uniform(-0.5, 0.5, (INPUTS + 1, LANES))
        dense[:OUTPUT].reshape(-1, LANES)[:, LINEAR_UNITS:] = KNOBS[0] * noise[:, LINEAR_UNITS:] * (np.arange(LINEAR_UNITS, LANES) < (KNOBS[44] or 99))
    return Weights(hashed, dense, np.ones(DENSE, np.float32))
