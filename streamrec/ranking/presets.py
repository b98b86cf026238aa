"""From the settings to the recipe and the initial weights of a ranker."""

import numpy as np

from streamrec.features.families.batch import OPEN, TAKEN, UNSEEN
from streamrec.features.families.declaration import Needs, Signal
from streamrec.features.families.evidence import EVIDENCE
from streamrec.features.families.popularity import CONVERSION, POPULARITY
from streamrec.features.families.visit import NEXT_GOAL, REST_OF_CART, TASKS
from streamrec.jit.simd import LANES
from streamrec.ranking.growth import bits_for
from streamrec.ranking.layout import (
    BIAS,
    DECLARED,
    FIRST_LEVEL,
    INPUTS,
    LINEAR_UNITS,
    OUTPUT,
    PER_LEVEL,
    first_of,
    padded,
)
from streamrec.ranking.model import (
    AS_IT_IS,
    AS_LOGARITHM,
    HINGE,
    LOGISTIC,
    SOFTMAX,
    Recipe,
    Weights,
    blank_weights,
)
from streamrec.ranking.paper.recipe import published_recipe
from streamrec.settings import Settings
from streamrec.settings.ranker import RankerSettings

_LOSSES = {"softmax": SOFTMAX, "logistic": LOGISTIC, "hinge": HINGE}


def recipe_and_weights(settings: Settings) -> tuple[Recipe, Weights]:
    """What a ranker starts from, before it has learned anything."""
    recipe = _default_recipe(settings)
    if settings.ranker.preset == "paper":
        recipe = published_recipe(recipe)
        return recipe, blank_weights(recipe, recipe.bits)
    return recipe, _default_weights(recipe, settings.ranker)


def _available(settings: Settings) -> Needs:
    """What the log can offer to the inputs."""
    available = Needs.CART
    if settings.events.type:
        available |= Needs.TYPES
    if settings.items.name or settings.items.text:
        available |= Needs.WORDS
    if settings.users.attributes:
        available |= Needs.TRAITS
    return available


def _default_recipe(settings: Settings) -> Recipe:
    ranker = settings.ranker
    collective = ranker.kernel != "personal"
    personal = ranker.kernel != "collective"
    available = _available(settings)

    def uses(signal: Signal) -> bool:
        is_in_kernel = personal if signal is Signal.HISTORY else collective
        return is_in_kernel and signal not in ranker.without

    forms = np.zeros(INPUTS, np.int32)  # LEFT_OUT
    for column, declared in enumerate(DECLARED):
        if uses(declared.signal) and declared.needs in available:
            forms[column] = AS_LOGARITHM if declared.is_count else AS_IT_IS

    filled = min(FIRST_LEVEL + PER_LEVEL * len(settings.items.attributes), len(DECLARED))
    with_cart = np.flatnonzero(forms[:filled]).tolist()
    without_cart = [column for column in with_cart if Needs.CART not in DECLARED[column].needs]
    columns = np.zeros((TASKS, INPUTS), np.int32)
    widths = np.zeros(TASKS, np.int64)
    for task, used in ((NEXT_GOAL, without_cart), (REST_OF_CART, with_cart)):
        columns[task, : len(used)] = used
        widths[task] = len(used)

    return Recipe(
        paper=False,
        collective=collective,
        personal=personal,
        uses_recent=personal,
        uses_carts=True,
        ids_beside_values=True,
        history=uses(Signal.HISTORY),
        trends=uses(Signal.TRENDS),
        followers=uses(Signal.FOLLOWERS),
        context=uses(Signal.CONTEXT),
        moment=uses(Signal.MOMENT),
        words=uses(Signal.WORDS) and Needs.WORDS in available,
        vectors=uses(Signal.VECTORS),
        types=Needs.TYPES in available,
        loss=_LOSSES[ranker.loss],
        bits=ranker.bits,
        weight_stride=2,
        seed=ranker.seed,
        negatives=ranker.negatives,
        rate=ranker.rate,
        l2=ranker.l2,
        span=padded(filled),
        forms=forms,
        columns=columns,
        widths=widths,
    )


def _default_weights(recipe: Recipe, settings: RankerSettings) -> Weights:
    """The ranker starts as a blend of the simple rules: best sellers, buy it again, and what follows."""
    weights = blank_weights(recipe, bits_for(recipe, 0, 0))
    dense = weights.dense[NEXT_GOAL]
    hidden = dense[:BIAS].reshape(INPUTS, LANES)
    for column, declared in enumerate(DECLARED):
        hidden[column, [OPEN] if declared in EVIDENCE.inputs else [UNSEEN, TAKEN]] = declared.initial_weight
    # A touch says the less, the more seldom touches of that item lead to the goal.
    conversion = first_of(POPULARITY) + CONVERSION
    hidden[conversion, OPEN] = DECLARED[conversion].initial_weight
    if "network" not in settings.without:  # a rectified unit that starts at zero stays there
        # The legacy generator is the one whose stream numpy promises never to change.
        noise = np.random.RandomState(divmod(settings.seed, 2**32)).uniform(-1, 1, (INPUTS + 1, LANES))
        hidden_and_bias = dense[:OUTPUT].reshape(INPUTS + 1, LANES)
        hidden_and_bias[:, LINEAR_UNITS:] = noise[:, LINEAR_UNITS:] / 8
        # A log can begin to have these inputs at any time. Weights that had stayed random until then would
        # scramble the lists.
        for column, declared in enumerate(DECLARED):
            if declared.needs or column >= FIRST_LEVEL:
                hidden[column, LINEAR_UNITS:] = 0
    weights.served[:] = weights.dense
    return weights
