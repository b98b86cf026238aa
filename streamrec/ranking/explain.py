"""An item's score, split into parts that a person can read. The families word their own inputs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamrec.features.families.batch import OPEN, TAKEN
from streamrec.features.families.carts import CART, cautious_wording, company, with_cart
from streamrec.features.families.covisits import after_last, with_latest
from streamrec.features.families.declaration import Facts, Family, Input, Reason, times
from streamrec.features.families.entries import COUNT, KEY, SHORT_WIDTH
from streamrec.features.families.evidence import EVIDENCE
from streamrec.features.families.likeness import LIKE_PAST, LIKENESS
from streamrec.features.families.traits import same_traits
from streamrec.features.families.user_counters import has_taken, history
from streamrec.features.families.value_cache import value_row
from streamrec.features.families.words import TITLES
from streamrec.features.shards import table_of
from streamrec.features.users import TOKENS
from streamrec.ranking import layout
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.correction import correction_parts
from streamrec.ranking.scoring.hashed import each_term
from streamrec.ranking.scoring.network import FLOORS
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.ties import closest_name, closest_tie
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


_REMEMBERED = 2000  # of a user's latest items, among which one is named
_COMMON = 0.05  # a value says little of a shopper if this share of the best sellers has it,
_FEW_ITEMS = 10  # and more than so many


class Reasons(NamedTuple):
    parts: dict[str, float]  # they add up to the ranker's score, largest first. "baseline" is the rest
    particular: list[str]  # those that state a fact about this shopper or cart, the most telling first


def reasons(query: Query, ranker: Ranker, user: int, item: int) -> Reasons:
    """An item's score in readable parts."""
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
    particular = [] if reworded else [with_cart(facts)]
    particular += _of_own_history(facts)
    for named, vague_reasons in _ties_to_history(query, ranker, user, facts):
        parts[named] += sum(parts.pop(reason, 0) for reason in vague_reasons)
        particular.append(named)

    values = ranker.catalogue.values_of(np.array([item]))[1]
    levels = query.model.items.attribute[values]
    baskets = _baskets_by_value(ranker, user, values)
    common = _common_values(ranker, values) if baskets else set()
    for value, level, text in zip(values, levels, ranker.catalogue.values.texts(values)):
        attribute, _, spelled = text.partition(SEPARATOR)
        name = f"{attribute.replace('_', ' ')} “{spelled}”"
        row = value_row(workspace.values, value)
        # The user's tastes for a value go by its name alone, and so join the value's own terms.
        parts[name] += workspace.values.terms[row]
        if baskets.get(value):
            reworded[name] = f"{name}: {facts.taken} {times(baskets[value])}"
            if baskets[value] > 1 and value not in common:
                particular.append(reworded[name])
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
    particular = [reason for reason in dict.fromkeys(particular) if found.get(reason, 0) > 0]
    return Reasons(found | {"baseline": score - sum(found.values())}, particular)


def _of_own_history(facts: Facts) -> list[str]:
    """The words for what the user has done with this very item."""
    if facts.user < 0 or facts.in_context:
        return []
    found = [history(facts)] if has_taken(facts.users.tables, facts.user, facts.item) else []
    own_facts = facts._replace(inputs=facts.inputs[layout.first_of(EVIDENCE) :])
    touches = [each for each, value in zip(EVIDENCE.inputs, own_facts.inputs) if each.reason and value]
    return found + [each.reason(own_facts) for each in touches if each.reason]


def _ties_to_history(
    query: Query, ranker: Ranker, user: int, facts: Facts
) -> Iterator[tuple[str, list[str]]]:
    """Reasons that name an item of the user's, each with the vague reasons that it replaces."""
    if user < 0:
        return
    latest = ranker.catalogue.variants.product[ranker.histories.latest(user, _REMEMBERED)[0]]
    theirs = np.setdiff1d(latest, [*query.cart, facts.item])

    def verb(product: int) -> str:
        return facts.taken if has_taken(facts.users.tables, facts.user, product) else "looked at"

    def named(product: int) -> str:
        return f"{_name_of(ranker, product)}, {verb(product)} before"

    def worded(*inputs: Input) -> list[str]:
        return [declared.reason(facts) for declared in inputs if declared.reason]

    if (tie := closest_tie(ranker, facts.item, theirs)) is not None:
        yield f"goes with {named(tie)}", [with_latest(facts), *worded(LIKENESS.inputs[LIKE_PAST])]
    namesake = closest_name(ranker, facts.item, theirs)
    if namesake is not None and namesake != tie and not has_taken(facts.users.tables, facts.user, facts.item):
        is_twin = _name_of(ranker, namesake) == _name_of(ranker, facts.item)
        words = f"another of this name was {verb(namesake)} before" if is_twin else f"like {named(namesake)}"
        yield words, worded(*TITLES.inputs)


def _common_values(ranker: Ranker, values: np.ndarray) -> set[int]:
    trends = ranker.model.trends
    best_sellers = trends.best_sellers[: trends.best_seller_count]
    theirs = ranker.catalogue.values_of(best_sellers)[1]
    most = max(_COMMON * len(best_sellers), _FEW_ITEMS)
    return {value for value in values.tolist() if np.count_nonzero(theirs == value) > most}


def _name_of(ranker: Ranker, item: int) -> str:
    return ranker.catalogue.names([item])[0] or ranker.catalogue.ids([item])[0]


def _facts(query: Query, ranker: Ranker, item: int) -> Facts:
    visit, cart = query.workspace.visit, query.cart.tolist()
    named = cart[0] if len(cart) == 1 else closest_tie(ranker, item, query.cart)
    return Facts(
        model=query.model,
        users=query.users,
        user=query.user,
        item=item,
        time=visit.time,
        inputs=query.workspace.batch.inputs[0],
        in_context=item in cart,
        last=_name_of(ranker, int(visit.recent[0])) if visit.recent[0] >= 0 else None,
        cart="what is in the cart" if named is None else _name_of(ranker, named),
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
