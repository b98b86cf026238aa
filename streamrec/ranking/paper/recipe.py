"""What the published model leaves out of the default ranker."""

import numpy as np

from streamrec.ranking.model import Recipe


def published_recipe(default: Recipe) -> Recipe:
    """The score is θ·ψ(x) alone: hashed terms, with no network and no counters."""
    return default._replace(
        paper=True,
        uses_recent=True,  # the last item is a source in every kernel, the collective one too
        uses_carts=False,
        ids_beside_values=False,  # an item is known by its attributes alone, unless it has none
        weight_stride=1,  # plain stochastic gradient descent keeps no sums
        history=False,
        trends=False,
        followers=False,
        context=False,
        moment=False,
        words=False,
        vectors=False,
        forms=np.zeros_like(default.forms),
        columns=np.zeros_like(default.columns),
        widths=np.zeros_like(default.widths),
    )
