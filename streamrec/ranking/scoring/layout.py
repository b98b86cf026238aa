"""Where each input of the score, and each dense weight, lies in its array."""

from streamrec.jit.simd import LANES

# A hashed term is a context token times an item token. These are the two kinds of item token,
BY_ID, BY_VALUE = range(2)
# and the groups of context tokens. Each pair of a kind and a group has a learned gain.
EVERYONE, USER, USER_VALUES, OCCASION, MOMENT, LAST_VALUES, LAST_ITEM, LAST_TWO, EARLIER_ITEMS = range(9)
GROUPS = 9

_names: list[str] = []


def _inputs(*names: str) -> range:
    _names.extend(names)
    return range(len(_names) - len(names), len(_names))


# The dense inputs: the sums of the hashed terms, then counters. A counter x enters as log2(1 + x).
ID_TERMS, VALUE_TERMS = _inputs("id terms", "attribute terms")
SEEN, IN_WEEKS, IN_MONTHS = _inputs("seen", "taken in weeks", "taken in months")
SHARE, LATEST_SHARE = _inputs("share of baskets", "share of latest baskets")
# Recencies fall with age. An age itself would earn the credit for being seen, and favour stale items.
RECENT_DAYS, RECENT_BASKETS, CYCLES_SINCE = _inputs("recency in days", "recency in baskets", "cycles since")
# An item's habit is compared with its user's, so all but the last of these can be below zero.
USUAL_HOUR, USUAL_WEEKDAY, USUAL_PAUSE = _inputs("usual hour", "usual weekday", "usual pause")
SMALL_BASKETS, SMALL_LAST_BASKET = _inputs("taken in small baskets", "last taken in a small basket")
SOLD_HOURS, SOLD_DAYS, SOLD_WEEKS = _inputs("sold in hours", "sold in days", "sold in weeks")
FIRST_TRIES, REPEAT_RATE = _inputs("first tries", "repeat rate")
COMES_NEXT, FOLLOWS_LATEST = _inputs("comes next", "follows latest")
FOLLOWS_ANY, FOLLOWS_LIFT = _inputs("follows any", "follows more than chance")
AFTER_LAST, BEFORE_LAST = _inputs("comes after the last item", "comes before the last item")
TWO_STEPS, ON_COURSE = _inputs("comes two steps after the last item", "lies on the user's course")
FORWARDS, PREDICTABLE = _inputs("user goes forwards", "user's steps are common")
ABOUT_USER = _inputs("user's baskets", "user's pause", "user's repeat rate", "user's basket size")[0]

FIRST_LEVEL = len(_names)
LEVELS = 6  # the attributes that have counters; any further ones have hashed terms alone
_LEVEL_INPUTS = ("share of baskets", "share of latest baskets", "recency in days", "recency in baskets")
PER_LEVEL = len(_LEVEL_INPUTS)
_inputs(*(f"attribute {level + 1} {name}" for level in range(LEVELS) for name in _LEVEL_INPUTS))

INPUT_NAMES, INPUTS = tuple(_names), len(_names)

# The dense weights lie end to end, so that vector loops step them. These are their offsets.
HIDDEN = 0  # (INPUTS, LANES)
BIAS = HIDDEN + INPUTS * LANES
OUTPUT = BIAS + LANES  # (unseen or seen, LANES)
GAINS = OUTPUT + 2 * LANES  # (kinds, GROUPS)
DENSE = GAINS + 2 * GROUPS

LINEAR_UNITS = 2
