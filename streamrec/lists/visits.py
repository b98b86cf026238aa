"""Who asks, when, and about which items: a request's ids and times in the model's numbers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.arguments import one_of
from streamrec.errors import InputError, RequestError
from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_text
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, NO_TOKENS
from streamrec.rows import id_text, instant
from streamrec.rows.values import attribute_values
from streamrec.settings.inputs import EventSettings


class NumberedVisit(NamedTuple):
    """As `Ranker.query` takes it."""

    user: int  # -1 for a guest
    time: int
    context: np.ndarray  # products
    occasion: np.ndarray


def visit_of(ranker: Ranker, events: EventSettings, asked: Mapping[str, Any]) -> NumberedVisit:
    """The visit that a request's `user`, `at`, `context` and `features` describe, where it has them."""
    user = user_number(ranker, asked.get("user"))
    try:
        time = ranker.now(user) if asked.get("at") is None else instant(asked["at"], events.timezone)
    except (InputError, UnicodeError) as error:
        raise RequestError("at", str(error)) from None
    context = known_products(ranker.catalogue, asked.get("context"))
    occasion = _occasion(asked["features"], events.context) if asked.get("features") else NO_TOKENS
    return NumberedVisit(user, time, context, occasion)


def with_one_id(ranker: Ranker, asked: dict[str, Any]) -> dict[str, Any]:
    """A request's arguments, with its `visitor` folded into its `user`."""
    if asked.get("visitor") is None:
        return asked
    user = ranker.histories.shopper_id(id_text(asked["user"]), id_text(asked["visitor"]))
    return asked | {"user": user or None, "visitor": None}


def user_number(ranker: Ranker, user: Any) -> int:
    """-1 for a guest."""
    return -1 if user is None else ranker.histories.find(id_text(user))


def known_items(catalogue: Catalogue, ids: Sequence[Any] | None) -> np.ndarray:
    """The numbers of those of the ids that the catalogue knows."""
    if not ids:
        return NO_ITEMS
    numbers = catalogue.registry.find_texts(map(id_text, ids))
    return numbers[numbers >= 0]


def known_products(catalogue: Catalogue, ids: Sequence[Any] | None) -> np.ndarray:
    """The products of those items. A parent's id is its product's."""
    return catalogue.variants.product[known_items(catalogue, ids)] if ids else NO_ITEMS


def items_named(catalogue: Catalogue, numbers: np.ndarray) -> np.ndarray:
    """The items that distinct ids stand for: a variant for itself, and a parent for all its variants."""
    if not catalogue.variants.any:
        return numbers
    whole = catalogue.variants.product[numbers] == numbers
    return np.union1d(numbers[~whole], catalogue.variants.items_of(numbers[whole])[0])


def known_item(catalogue: Catalogue, item: Any, field: str = "item") -> int:
    if not len(numbers := known_items(catalogue, [item])):
        raise RequestError(field, f"{item!r:.100} is in neither the catalogue nor the log.")
    return int(numbers[0])


def _occasion(features: Mapping[str, list[Any]], columns: Sequence[str]) -> np.ndarray:
    """The tokens of the occasion, in the order that a log's row gives them."""
    for name in features:
        one_of("features", name, columns)
    cells = [(name, id_text(one)) for name in columns for one in features.get(name, ())]
    hashes = [hash_text(f"{name}={value}") for name, cell in cells for value in attribute_values(cell)]
    return np.array(hashes, np.uint64)
