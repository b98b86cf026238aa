"""Why an item is offered in another's place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamrec.recommender import Recommender

Described = Mapping[str, Any]  # as `lookups.described` gives an item

_WORD = re.compile(r"[^\W\d_]{2,}")
_FILLERS = frozenset(["and", "for", "in", "of", "on", "the", "to", "with"])
_MOST_VALUES = 2


def why_alike(model: Recommender, item: Described, originals: Sequence[Described]) -> list[str]:
    """At least one reason: the values and words that they share, or else what the log says."""
    reasons = []
    if values := _shared_values(model, item, originals):
        reasons.append("same " + " and ".join(values))
    their_words = {word for original in originals for word in _words(original)}
    if words := [word for word in _words(item) if word in their_words]:
        reasons.append(f"both names say “{' '.join(words)}”")
    return reasons or [_from_the_log(model, item, originals)]


def _shared_values(model: Recommender, item: Described, originals: Sequence[Described]) -> list[str]:
    """The attributes whose values they share. Those with the most values say most, and come first."""
    theirs = [pair for original in originals for pair in original["values"]]
    attributes, values = model.settings.items.attributes, model.ranker.catalogue.columns
    shared = dict.fromkeys(pair[0] for pair in item["values"] if pair in theirs and pair[0] in attributes)
    sizes = dict(zip(values.columns, np.bincount(values.column[: values.exact.count]).tolist()))
    finest = sorted(shared, key=lambda name: -sizes[name])[:_MOST_VALUES]
    return [name.replace("_", " ") for name in shared if name in finest]


def _words(item: Described) -> list[str]:
    if item["name"] == item["id"]:  # it has no name
        return []
    return [word for word in dict.fromkeys(_WORD.findall(item["name"].lower())) if word not in _FILLERS]


def _from_the_log(model: Recommender, item: Described, originals: Sequence[Described]) -> str:
    catalogue = model.ranker.catalogue
    numbers = catalogue.registry.find_texts([item["id"], *(original["id"] for original in originals)])
    products = catalogue.variants.product[numbers[numbers >= 0]]
    related = model.shop({}).tools.searcher.neighbours.alternatives(products[1:])
    if products[0] not in related.items:
        return "fills the list, as nothing closer is left"
    if model.settings.items.text:
        return "alike in its description or its shoppers"
    return "chosen by the same kind of shopper"
