"""An item's score, split into parts that a person can read. The families word their own inputs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamrec.features.families.batch import OPEN, TAKEN
from streamrec.features.families.carts import CART, cautious_wording, company, with_cart
from streamrec.features.families.covisits import after_last
from streamrec.features.families.declaration import Facts, Family, Reason, times
from streamrec.features.families.entries import COUNT, KEY, SHORT_WIDTH
from streamrec.features.families.traits import same_traits
from streamrec.features.families.value_cache import value_row
from streamrec.features.shards import table_of
from streamrec.features.users import TOKENS
from streamrec.ranking import layout
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.correction import correction_parts
from streamrec.ranking.scoring.hashed import each_term
from streamrec.ranking.scoring.network import FLOORS
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.workspace import Workspace
from streamrec.records import SEPARATOR

# How the hashed terms of an item's id are worded, by the group of their context token.
_TERM_REASONS: dict[int, Reason] = {
    layout.EVERYONE: lambda facts: "its own appeal",
    layout.USER: lambda facts: "the user's taste for it",
    layout.USER_VALUES: same_traits,
    layout.OCCASION: lambda facts: "the occasion",
    layout.MOMENT: lambda facts: "the time of the visit",
    layout.LAST_VALUES: after_last,
    layout.LAST_ITEM: after_last,
    layout.LAST_TWO: after_last,
    layout.EARLIER_ITEMS: after_last,
    layout.ANY_CART: company,
    layout.CART_ITEMS: with_cart,
}


def reasons(query: Query, ranker: Ranker, user: int, item: int) -> dict[str, float]:
    """Parts that add up to the ranker's score, largest first. "baseline" is what no reason accounts for."""
    score = float(query.score(np.array([item], np.int32))[0])  # which leaves the item in the batch's row 0
    workspace = query.workspace
    facts = _facts(query, ranker, item)
    corrections, other_terms = correction_parts(query.model, workspace, item)
    contributions = _input_contributions(workspace) + corrections

    parts: dict[str, float] = defaultdict(float)
    for reason, part in other_terms:
        parts[reason] += part
    for family in layout.FAMILIES:
        for reason, part in _family_parts(family, facts, contributions):
            parts[reason] += part
    for reason, part in _id_term_parts(query, facts):
        parts[reason] += part
    reworded = cautious_wording(facts._replace(inputs=facts.inputs[layout.first_of(CART) :]))

    values = ranker.catalogue.values_of(np.array([item]))[1]
    levels = query.model.items.attribute[values]
    baskets = _baskets_by_value(ranker, user, values)
    for value, level, text in zip(values, levels, ranker.catalogue.values.texts(values)):
        attribute, _, spelled = text.partition(SEPARATOR)
        name = f"{attribute.replace('_', ' ')} “{spelled}”"
        row = value_row(workspace.values, value)
        # The user's tastes for a value go by its name alone, and so join the value's own terms.
        parts[name] += workspace.values.terms[row]
        if baskets.get(value):
            reworded[name] = f"{name}: {facts.taken} {times(baskets[value])}"
        else:
            reworded[name] = f"the appeal of {name}"
        if level < layout.LEVELS:
            of_value = facts._replace(value=name, inputs=workspace.values.inputs[row])
            of_level = contributions[layout.FIRST_LEVEL + level * layout.PER_LEVEL :]
            share = 1 / (levels == level).sum()  # an attribute's values share its inputs
            for family in layout.VALUE_FAMILIES:
                for reason, part in _family_parts(family, of_value, of_level):
                    parts[reason] += share * part

    ordered = sorted(parts.items(), key=lambda pair: -pair[1])
    found = {reworded.get(reason, reason): float(part) for reason, part in ordered if part}
    return found | {"baseline": score - sum(found.values())}


def _facts(query: Query, ranker: Ranker, item: int) -> Facts:
    def name_of(number: int) -> str:
        return ranker.catalogue.names([number])[0] or ranker.catalogue.ids([number])[0]

    visit, cart = query.workspace.visit, query.cart.tolist()
    return Facts(
        model=query.model,
        users=query.users,
        user=query.user,
        item=item,
        time=visit.time,
        inputs=query.workspace.batch.inputs[0],
        in_context=item in cart,
        last=name_of(int(visit.recent[0])) if visit.recent[0] >= 0 else None,
        cart=name_of(cart[0]) if len(cart) == 1 else "what is in the cart",
        goal=ranker.types.goal,
        types=ranker.types.names,
    )


def _input_contributions(workspace: Workspace) -> np.ndarray:
    """What each input of the batch's first item adds to its score through the network.

    With its active units held fixed the network is linear, so its output splits exactly.
    """
    dense = workspace.network.astype(float)
    hidden_weights = dense[: layout.BIAS].reshape(layout.INPUTS, -1)
    by_standing = dense[layout.OUTPUT : layout.GAINS].reshape(-1, len(FLOORS))
    standing = workspace.batch.standing[0]
    output_weights = by_standing[standing & TAKEN]
    if standing >= OPEN:
        output_weights = output_weights + by_standing[OPEN]
    active_outputs = np.where(workspace.hidden[0] > FLOORS, output_weights, 0)
    return workspace.batch.inputs[0] * (hidden_weights @ active_outputs)


def _family_parts(family: Family, facts: Facts, contributions: np.ndarray) -> Iterator[tuple[str, float]]:
    """Each of a family's inputs that adds to the score, in the family's words."""
    first = layout.first_of(family)
    own_facts = facts._replace(inputs=facts.inputs[first:])
    for declared, part in zip(family.inputs, contributions[first:]):
        if declared.reason and part:
            yield declared.reason(own_facts), part


def _id_term_parts(query: Query, facts: Facts) -> Iterator[tuple[str, float]]:
    """Each hashed term of the item's id, in words."""
    if not facts.inputs[layout.ID_TERMS]:
        return
    contexts = query.workspace.contexts
    terms = np.empty(contexts.counts[layout.BY_ID], np.float32)
    each_term(query.model, contexts, layout.BY_ID, query.workspace.batch.tokens[0], terms)
    for group, term in zip(contexts.groups[layout.BY_ID].tolist(), terms):
        yield _TERM_REASONS[group](facts), term


def _baskets_by_value(ranker: Ranker, user: int, values: np.ndarray) -> dict[int, int]:
    """How many of a user's baskets held each of some values. A request's context does not count."""
    if user < 0:
        return {}
    entries = table_of(*ranker.histories.users_of(user), TOKENS).reshape(-1, SHORT_WIDTH)
    entries = entries[np.isin(entries[:, KEY] - 1, values)]
    return dict(zip((entries[:, KEY] - 1).tolist(), entries[:, COUNT].tolist()))
