"""An item's score, split into parts that a person can read."""

from collections import defaultdict

import numpy as np

from streamrec.features.families.carts import CART, CART_KINDS, KIND_LIFT, PROVEN, SAME
from streamrec.features.families.covisits import after_last
from streamrec.features.families.declaration import Facts, Family, times
from streamrec.features.families.request import ID_CONTEXTS, NOW
from streamrec.features.families.user_counters import COUNT, KEY, SHORT_WIDTH, has_taken, history
from streamrec.features.families.words import TITLES
from streamrec.features.shards import table_of
from streamrec.features.users import TOKENS
from streamrec.ranking import layout as m
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.hashed import each_term
from streamrec.ranking.scoring.network import FLOORS
from streamrec.ranking.scoring.query import Query
from streamrec.records import SEPARATOR

_GROUPS = {
    m.EVERYONE: "its own appeal",
    m.USER: "the user's taste for it",
    m.USER_VALUES: "users with the same attributes",
    m.OCCASION: "the occasion",
    m.MOMENT: "the time of the visit",
    m.ANY_CART: "how often it is {0.taken} with other things",
    m.CART_ITEMS: "often {0.taken} together with {0.cart}",
}

# Things go together if they share 1.5 times the baskets that chance gives. These inputs then reach:
_CLEAR_LIFT, _CLEARLY_PROVEN = 1.5, 1.0


def _input_parts(query: Query) -> np.ndarray:
    """What each dense input of the item just scored adds through the network.

    With its active units held fixed the network is linear, so its output splits exactly.
    """
    request = query.request
    dense = request.network.astype(float)
    active = (request.hidden[0] > FLOORS) * dense[m.OUTPUT : m.GAINS].reshape(-1, len(FLOORS))[
        request.standing[0]
    ]
    return request.inputs[0] * (dense[: m.BIAS].reshape(m.INPUTS, -1) @ active)


def _facts(query: Query, ranker: Ranker, item: int) -> Facts:
    def name(numbers: list[int]) -> str:
        return ranker.catalogue.names(numbers)[0] or ranker.catalogue.ids(numbers)[0]

    request, cart = query.request, query.cart.tolist()
    return Facts(
        model=query.model,
        users=query.users,
        user=query.user,
        item=item,
        time=request.state[NOW],
        inputs=request.inputs[0],
        in_context=item in cart,
        last=name(request.recent[:1].tolist()) if request.recent[0] >= 0 else None,
        cart=name(cart) if len(cart) == 1 else "what is in the cart",
        goal=ranker.types.goal,
        types=ranker.types.names,
    )


def _baskets_by_value(ranker: Ranker, user: int, values: np.ndarray) -> dict[int, int]:
    """How many of a user's baskets held each of some values. A request's context does not count."""
    if user < 0:
        return {}
    entries = table_of(*ranker.histories.users_of(user), TOKENS).reshape(-1, SHORT_WIDTH)
    entries = entries[np.isin(entries[:, KEY] - 1, values)]
    return dict(zip((entries[:, KEY] - 1).tolist(), entries[:, COUNT].tolist()))


def _weak_tie(facts: Facts) -> dict[str, str]:
    """Plainer words for the item's tie to the cart, unless shared baskets bear it out."""
    if facts.inputs[m.first_of(CART) + PROVEN] >= _CLEARLY_PROVEN:
        return {}
    return {_GROUPS[m.CART_ITEMS].format(facts): f"how well it suits {facts.cart}"}


def _weak_value_tie(facts: Facts, value_inputs: np.ndarray) -> dict[str, str]:
    """The same for one of its values."""
    inputs, claim = value_inputs[m.first_of(CART_KINDS) :], CART_KINDS.inputs[KIND_LIFT].reason
    if claim is None or (inputs[KIND_LIFT] >= _CLEAR_LIFT and not inputs[SAME]):
        return {}
    weaker = (
        f"{facts.value} is in the cart already"
        if inputs[SAME]
        else f"how well {facts.value} suits {facts.cart}"
    )
    return {claim(facts): weaker}


def reasons(query: Query, ranker: Ranker, user: int, item: int) -> dict[str, float]:
    """Parts that add up to the ranker's score, largest first. "baseline" is what no reason accounts for."""
    score = float(query.score(np.array([item], np.int32))[0])
    model, request, of_input, facts = (
        query.model,
        query.request,
        _input_parts(query),
        _facts(query, ranker, item),
    )
    parts: dict[str, float] = defaultdict(float)
    is_taken = facts.user >= 0 and has_taken(facts.users.tables, facts.user, item)

    def add(family: Family, start: int, facts: Facts, share: float = 1) -> None:
        first = start + m.first_of(family)
        for declared, part in zip(family.inputs, of_input[first:]):
            if declared.reason and part:
                # Of course an item's name is like its own.
                reason = history if family is TITLES and is_taken else declared.reason
                parts[reason(facts._replace(inputs=facts.inputs[first:]))] += share * part

    for family in m.FAMILIES:
        add(family, 0, facts)
    if facts.inputs[m.ID_TERMS]:
        terms = np.empty(request.state[ID_CONTEXTS], np.float32)
        each_term(model, request, m.BY_ID, request.item_token[0], terms)
        for group, term in zip(request.groups[m.BY_ID].tolist(), terms):
            parts[_GROUPS[group].format(facts) if group in _GROUPS else after_last(facts)] += term

    values = ranker.catalogue.values_of(np.array([item]))[1]
    levels, rows = model.items.attribute[values], request.value_place[values] & 0xFFFFFFFF
    worded, baskets = _weak_tie(facts), _baskets_by_value(ranker, user, values)
    for value, row, level, text in zip(values, rows, levels, ranker.catalogue.values.texts(values)):
        attribute, _, spelled = text.partition(SEPARATOR)
        named = facts._replace(value=f"{attribute.replace('_', ' ')} “{spelled}”")
        # Tastes go by the value's name alone, and so join its own weight.
        count = baskets.get(value, 0)
        worded[named.value] = (
            f"{named.value}: {facts.taken} {times(count)}" if count else f"the appeal of {named.value}"
        )
        worded |= _weak_value_tie(named, request.value_rows[row])
        parts[named.value] += request.value_terms[row]
        for family in m.VALUE_FAMILIES if level < m.LEVELS else ():
            add(family, m.FIRST_LEVEL + level * m.PER_LEVEL, named, 1 / (levels == level).sum())
    ordered = sorted(parts.items(), key=lambda pair: -pair[1])
    found = {worded.get(reason, reason): float(part) for reason, part in ordered if part}
    return found | {"baseline": score - sum(found.values())}
