"""The published feature map: ψ(x) = last item ⊗ occasion ⊗ user's attributes ⊗ item (eq. 1).

The product of the first three sources is listed here, as context tokens. Scoring multiplies them by the
item's.
"""

import numpy as np

from streamrec.features.families.visit import VisitState
from streamrec.features.hashing import combine
from streamrec.features.users import TOKEN, Users, trait_at, trait_count
from streamrec.jit.compiler import inline
from streamrec.ranking.layout import LAST_VALUES, USER
from streamrec.ranking.model import Model
from streamrec.ranking.tokens import ContextTokens, add_context, value_token, value_token_count

_ONE = (1.0, 1.0)  # every token's value


@inline
def list_published_contexts(
    model: Model, users: Users, visit: VisitState, occasion: np.ndarray, contexts: ContextTokens
) -> None:
    """A source with no tokens drops out of the product. A last item with no attributes goes by its id."""
    user, last_item = visit.user, visit.recent[0]
    has_token = user >= 0 and users.totals[user, TOKEN] != 0
    values = value_token_count(model.items, last_item)
    traits = trait_count(users, user)
    for value in range(max(values, 1)):
        if values:
            of_item = value_token(model.items, last_item, value)
        elif last_item >= 0:
            of_item = model.items.hashes[last_item]
        else:
            of_item = np.uint64(1)
        for place in range(max(len(occasion), 1)):
            with_occasion = combine(of_item, occasion[place]) if len(occasion) else of_item
            for trait in range(max(traits, 1)):
                token = combine(with_occasion, trait_at(users, user, trait)) if traits else with_occasion
                # The combined kernel has both of these (eq. 6).
                if model.recipe.collective:  # eq. 5
                    add_context(contexts, LAST_VALUES, token, _ONE)
                if model.recipe.personal and has_token:  # eq. 4
                    add_context(contexts, USER, combine(np.uint64(users.totals[user, TOKEN]), token), _ONE)
