"""Where each input of the score, and each dense weight, lies in its array."""

from streamrec.features.families.carts import CART, CART_KINDS, OWN_CARTS
from streamrec.features.families.click_direction import DIRECTION
from streamrec.features.families.covisits import COVISITS
from streamrec.features.families.declaration import Family, Input
from streamrec.features.families.evidence import EVIDENCE
from streamrec.features.families.habits import HABITS
from streamrec.features.families.likeness import LIKENESS
from streamrec.features.families.popularity import POPULARITY
from streamrec.features.families.request import STANDINGS
from streamrec.features.families.tastes import TASTES
from streamrec.features.families.traits import PEERS
from streamrec.features.families.user_counters import HISTORY
from streamrec.features.families.user_totals import USER as USER_TOTALS
from streamrec.features.families.words import CART_TITLES, TITLES
from streamrec.jit.simd import LANES

# A hashed term is a context token times an item token. These are the two kinds of item token,
BY_ID, BY_VALUE = range(2)
# and the groups of context tokens. Each pair of a kind and a group has a learned gain.
(
    EVERYONE,
    USER,
    USER_VALUES,
    OCCASION,
    MOMENT,
    LAST_VALUES,
    LAST_ITEM,
    LAST_TWO,
    EARLIER_ITEMS,
    ANY_CART,
    CART_ITEMS,
) = range(GROUPS := 11)

_TERMS = Family("terms")
ID_TERMS, VALUE_TERMS = (_TERMS.input(name, is_count=False) for name in ("id terms", "attribute terms"))

# The dense inputs: each family's in turn, and then those of a value once for each of the first attributes.
FAMILIES = (
    _TERMS,
    HISTORY,
    HABITS,
    POPULARITY,
    COVISITS,
    DIRECTION,
    USER_TOTALS,
    LIKENESS,
    TITLES,
    PEERS,
    EVIDENCE,
    CART,
    OWN_CARTS,
    CART_TITLES,
)
VALUE_FAMILIES = (TASTES, CART_KINDS)
LEVELS = 6  # any further attributes have hashed terms alone


def first_of(family: Family) -> int:
    """Where a family's inputs start: among an item's, or among a value's."""
    families = FAMILIES if family in FAMILIES else VALUE_FAMILIES
    return sum(len(earlier.inputs) for earlier in families[: families.index(family)])


DECLARED = [one for family in FAMILIES for one in family.inputs]
_OF_A_VALUE = [one for family in VALUE_FAMILIES for one in family.inputs]
FIRST_LEVEL, PER_LEVEL = len(DECLARED), len(_OF_A_VALUE)
for _level in range(LEVELS):
    DECLARED += [one._replace(name=f"attribute {_level + 1} {one.name}") for one in _OF_A_VALUE]

# Loops over a whole number of vectors have no slow tail.
DECLARED += [Input("", "padding", None, 0, False, "padding")] * (-len(DECLARED) % LANES)

INPUT_NAMES, INPUTS = tuple(one.name for one in DECLARED), len(DECLARED)

# The dense weights lie end to end, so that vector loops step them. These are their offsets.
HIDDEN = 0  # (INPUTS, LANES)
BIAS = HIDDEN + INPUTS * LANES
OUTPUT = BIAS + LANES  # (STANDINGS, LANES)
GAINS = OUTPUT + STANDINGS * LANES  # (kinds, GROUPS)
DENSE = GAINS + 2 * GROUPS

LINEAR_UNITS = STANDINGS
