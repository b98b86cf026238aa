"""The ranker's shared state, as kernels see it."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.covisits import Followers
from streamrec.features.popularity import Trends
from streamrec.jit.simd import LANES
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.layout import DENSE, GAINS, INPUTS, LINEAR_UNITS, OUTPUT
from streamrec.settings.ranker import RankerSettings

SOFTMAX, LOGISTIC, HINGE = range(3)

# Before it has learned, the ranker blends the simple rules: best-sellers, buy it again, what follows.
_FIRST_GUESS = {m.SOLD_WEEKS: 0.4, m.SOLD_DAYS: 0.2, m.SOLD_HOURS: 0.1, m.IN_MONTHS: 0.3, m.RECENT_DAYS: 0.1}
_FIRST_GUESS |= {m.COMES_NEXT: 0.1} | dict.fromkeys(range(m.FIRST_LEVEL, m.INPUTS, m.PER_LEVEL), 0.05)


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


def recipe_of(settings: RankerSettings, attributes: int) -> Recipe:
    paper = settings.preset == "paper"
    collective, personal = settings.kernel != "personal", settings.kernel != "collective"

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
        inputs=m.FIRST_LEVEL + m.PER_LEVEL * min(attributes, m.LEVELS),
    )


def first_weights(settings: RankerSettings) -> Weights:
    paper, dense = settings.preset == "paper", np.zeros(DENSE, np.float32)
    dense[GAINS:] = 1
    dense[OUTPUT:GAINS].reshape(2, LANES)[:, :LINEAR_UNITS] = np.eye(2)
    if not paper:
        hidden = dense[: m.BIAS].reshape(-1, LANES)
        for column, weight in _FIRST_GUESS.items():
            hidden[column, :LINEAR_UNITS] = weight
    if not paper and "network" not in settings.without:  # a rectified unit that starts at zero stays there
        # The legacy generator is the one whose stream numpy promises never to change.
        noise = np.random.RandomState(divmod(settings.seed, 2**32)).uniform(-1, 1, (INPUTS + 1, LANES))
        dense[:OUTPUT].reshape(-1, LANES)[:, LINEAR_UNITS:] = noise[:, LINEAR_UNITS:] / 8
    return Weights(
        np.zeros((1 if paper else 2) << settings.bits, np.float32), dense, np.ones(DENSE, np.float32)
    )
