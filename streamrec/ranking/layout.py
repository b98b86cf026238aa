"""Where each input of the score, and each dense weight, lies in its array."""

from streamrec.features.families.batch import STANDINGS
from streamrec.features.families.carts import CART, CART_VALUES, OWN_CARTS
from streamrec.features.families.click_direction import DIRECTION
from streamrec.features.families.covisits import COVISITS
from streamrec.features.families.declaration import Family, Signal
from streamrec.features.families.evidence import EVIDENCE, TOUCHED_ENTRY
from streamrec.features.families.habits import HABITS
from streamrec.features.families.likeness import LIKENESS
from streamrec.features.families.popularity import POPULARITY, TREND_COLUMNS
from streamrec.features.families.shown import SHOWN_INPUTS
from streamrec.features.families.tastes import TASTES
from streamrec.features.families.traits import PEERS
from streamrec.features.families.user_counters import HISTORY, ITEM_ENTRY
from streamrec.features.families.user_totals import USER as USER_TOTALS
from streamrec.features.families.words import CART_TITLES, TITLES
from streamrec.features.users import TOTAL_COLUMNS
from streamrec.jit.simd import LANES

# A hashed term is a context token times an item token. These are the two kinds of item token,
BY_ID, BY_VALUE = range(2)
TOKEN_KINDS = 2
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

# The sums of the hashed terms are added to the score, and are also the network's first two inputs.
_TERMS = Family(Signal.TERMS)
ID_TERMS = _TERMS.input("id terms", is_count=False)
VALUE_TERMS = _TERMS.input("attribute terms", is_count=False)

# An item's inputs are those of FAMILIES, and then those of VALUE_FAMILIES for each of its first attributes.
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
VALUE_FAMILIES = (TASTES, CART_VALUES)
LEVELS = 6  # the attributes that have inputs; any further ones have hashed terms alone

# The rows of counters that snapshots hold. A snapshot with other columns is learned again.
STORED_COLUMNS = (ITEM_ENTRY, TOUCHED_ENTRY, TREND_COLUMNS, TOTAL_COLUMNS)


def first_of(family: Family) -> int:
    """Where a family's inputs start: among an item's, or among a value's."""
    families = FAMILIES if family in FAMILIES else VALUE_FAMILIES
    return sum(len(earlier.inputs) for earlier in families[: families.index(family)])


def padded(inputs: int) -> int:
    """Rounded up to a whole number of vectors, so that loops over the inputs have no slow tail."""
    return (inputs + LANES - 1) // LANES * LANES


_OF_AN_ITEM = [one for family in FAMILIES for one in family.close()]
_OF_A_VALUE = [one for family in VALUE_FAMILIES for one in family.close()]
FIRST_LEVEL = len(_OF_AN_ITEM)  # the first input of the first attribute
PER_LEVEL = len(_OF_A_VALUE)
DECLARED = _OF_AN_ITEM + [
    one._replace(name=f"attribute {level + 1} {one.name}") for level in range(LEVELS) for one in _OF_A_VALUE
]
INPUT_NAMES = tuple(one.name for one in DECLARED)
INPUTS = padded(len(DECLARED))

# The dense weights lie end to end, so that vector loops step them. These are their offsets.
# The hidden layer has one unit for each lane of a vector.
HIDDEN = 0  # (INPUTS, LANES)
BIAS = HIDDEN + INPUTS * LANES  # (LANES,)
OUTPUT = BIAS + LANES  # (STANDINGS, LANES)
GAINS = OUTPUT + STANDINGS * LANES  # (TOKEN_KINDS, GROUPS)
DENSE = GAINS + TOKEN_KINDS * GROUPS

LINEAR_UNITS = STANDINGS  # the first hidden units are not rectified: one for each standing

# The weights of `scoring.correction`: one for each input, then those of the inputs from shown lists, that of
# the ranker's score, and that of the place in a list.
OF_SHOWN = INPUTS
TRUST = OF_SHOWN + SHOWN_INPUTS
PLACE = TRUST + 1
CORRECTIONS = PLACE + 1
