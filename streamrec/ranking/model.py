"""The ranker's shared state, as kernels see it."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.families.covisits import Followers
from streamrec.features.families.popularity import Trends
from streamrec.jit.simd import LANES
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.layout import DECLARED, DENSE, GAINS, INPUTS, LINEAR_UNITS, OUTPUT
from streamrec.settings.ranker import RankerSettings

SOFTMAX, LOGISTIC, HINGE = range(3)
LEFT_OUT, AS_IT_IS, AS_LOGARITHM = range(3)  # how an input enters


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
    forms: np.ndarray  # int32 an input: how it enters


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
        return not paper and part not in settings.without and (personal if part == "history" else collective)

    return Recipe(
        paper=paper,
        collective=collective,
        personal=personal,
        history=has("history"),
        trends=has("trends"),
        followers=has("followers"),
        context=has("context"),
        moment=has("moment"),
        loss=("softmax", "logistic", "hinge").index(settings.loss),
        bits=settings.bits,
        seed=settings.seed,
        negatives=settings.negatives,
        rate=settings.rate,
        l2=settings.l2,
        inputs=m.FIRST_LEVEL + m.PER_LEVEL * min(attributes, m.LEVELS),
        forms=np.array(
            [(AS_LOGARITHM if one.is_count else AS_IT_IS) if has(one.part) else LEFT_OUT for one in DECLARED],
            np.int32,
        ),
    )


def first_weights(settings: RankerSettings) -> Weights:
    paper, dense = settings.preset == "paper", np.zeros(DENSE, np.float32)
    dense[GAINS:] = 1
    dense[OUTPUT:GAINS].reshape(2, LANES)[:, :LINEAR_UNITS] = np.eye(2)
    if not paper:  # it starts as a blend of the simple rules: best-sellers, buy it again, what follows
        dense[: m.BIAS].reshape(-1, LANES)[:, :LINEAR_UNITS] = [[one.guess] for one in DECLARED]
    if not paper and "network" not in settings.without:  # a rectified unit that starts at zero stays there
        # The legacy generator is the one whose stream numpy promises never to change.
        noise = np.random.RandomState(divmod(settings.seed, 2**32)).uniform(-1, 1, (INPUTS + 1, LANES))
        dense[:OUTPUT].reshape(-1, LANES)[:, LINEAR_UNITS:] = noise[:, LINEAR_UNITS:] / 8
    return Weights(
        np.zeros((1 if paper else 2) << settings.bits, np.float32), dense, np.ones(DENSE, np.float32)
    )
