"""An item's score, split into parts that a person can read."""

from collections import defaultdict

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.families.covisits import after_last
from streamrec.features.families.declaration import Facts
from streamrec.features.families.request import ID_CONTEXTS, NOW
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.hashed import each_term
from streamrec.ranking.scoring.network import FLOORS
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.scoring.score import cart_lift
from streamrec.records import SEPARATOR

_GROUPS = {
    m.EVERYONE: "its own appeal",
    m.USER: "the user's taste for it",
    m.USER_VALUES: "users with the same attributes",
    m.OCCASION: "the occasion",
    m.MOMENT: "the time of the visit",
}


def _input_parts(query: Query) -> np.ndarray:
    """What each dense input of the item just scored adds through the network.

    With its active units held fixed the network is linear, so its output splits exactly.
    """
    dense, inputs = query.model.weights.dense.astype(float), query.request.inputs[0]
    active = (query.request.hidden[0] > FLOORS) * dense[m.OUTPUT : m.GAINS].reshape(2, -1)[
        int(inputs[m.SEEN] > 0)
    ]
    return inputs * (dense[: m.BIAS].reshape(m.INPUTS, -1) @ active)


def reasons(query: Query, catalogue: Catalogue, item: int, purchases: bool) -> dict[str, float]:
    """Parts that add up to the ranker's score, largest first. "baseline" is what no reason accounts for.

    Unless the events are all `purchases`, nothing is called bought, and sales are weighted sums, not counts.
    """
    score = float(query.score(np.array([item], np.int32))[0])
    model, request, of_input, inputs = (
        query.model,
        query.request,
        _input_parts(query),
        query.request.inputs[0],
    )
    last = [number for number in request.recent[:1].tolist() if number >= 0]
    name = (catalogue.names(last)[0] or catalogue.ids(last)[0]) if last else None
    facts = Facts(
        None, query.users, query.user, item, request.state[NOW], inputs, item in query.cart, name, purchases
    )

    parts: dict[str, float] = defaultdict(float)
    for family in m.FAMILIES:
        first = m.first_of(family)
        own = facts._replace(state=getattr(model, family.state, None), inputs=inputs[first:])
        for declared, part in zip(family.inputs, of_input[first:]):
            if declared.reason and part:
                parts[declared.reason(own)] += part
    parts["often in one basket with the context"] += cart_lift(model, request, item)
    if inputs[m.ID_TERMS]:
        terms = np.empty(request.state[ID_CONTEXTS], np.float32)
        each_term(model, request, m.BY_ID, request.item_number[0], terms)
        for group, term in zip(request.groups[m.BY_ID].tolist(), terms):
            parts[_GROUPS.get(group) or after_last(facts)] += term

    values = catalogue.values_of(np.array([item]))[1]
    levels, rows = model.items.attribute[values], request.value_place[values] & 0xFFFFFFFF
    counters = of_input[m.FIRST_LEVEL :].reshape(m.LEVELS, -1).sum(axis=1)
    for row, level, text in zip(rows, levels, catalogue.values.texts(values)):
        shared = counters[level] / (levels == level).sum() if level < m.LEVELS else 0
        parts[text.replace(SEPARATOR, " ", 1)] += shared + request.value_terms[row]
    found = {reason: float(part) for reason, part in sorted(parts.items(), key=lambda pair: -pair[1]) if part}
    return found | {"baseline": score - sum(found.values())}
