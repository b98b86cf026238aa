"""What the page looks up in a model: shoppers, items, and the values of the items' columns."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded, read_conditions
from streamrec.features.families.popularity import SEASON, TOUCHED_WEEKS, sales_of
from streamrec.recommender import Recommender
from streamrec.records import SEPARATOR
from streamrec.search.filters import matching, numbered

_SAMPLE_USERS = 200
_FOUND = 8
_OFFERED = 400  # values of a column
# A typed word's ending, and what may stand in its place: berries, berry, scarves, boxes, glass, cups.
_ENDINGS = (
    ("ies", "(y|ie)"),
    ("y", "(y|ies)"),
    ("ves", "(f|ve)"),
    ("es", r"(e|\b)"),
    ("ss", "ss"),
    ("s", ""),
)
_SHORTEST_STEM = 3  # so that "50s" and "gas" stay as they are


def choices(model: Recommender) -> dict[str, Any]:
    """Some shoppers to try, and the columns that a rule may name, with the range of those that have one."""
    users, values = model.ranker.histories.sample(_SAMPLE_USERS), model.ranker.catalogue.columns
    columns: list[dict[str, Any]] = []
    for place, name in enumerate(values.columns):
        own = _values_in(model, place)
        measured = own[~np.isnan(values.magnitude[own])]
        ordered = measured[np.argsort(values.magnitude[measured])]
        ends = _texts(model, ordered[[0, -1]]) if 2 * len(ordered) > len(own) else None
        columns.append({"name": name, "range": ends})
    columns += [{"name": name, "range": None, "text": True} for name in model.ranker.catalogue.text_columns]
    counts = {"users": model.ranker.user_count, "items": model.ranker.item_count, "version": model.version}
    return {"users": users, "columns": columns, "counts": counts}


def find_items(model: Recommender, text: str) -> dict[str, Any]:
    """The products whose name or id holds every word, the best sellers first. An exact id leads."""
    catalogue = model.ranker.catalogue
    names, ids = (
        each.cast(pa.large_string())
        for each in (catalogue.name_array().fill_null(""), catalogue.registry.array())
    )
    matches = _holding(pc.binary_join_element_wise(names, ids, pa.scalar(" ", pa.large_string())), text)
    products, first = np.unique(catalogue.variants.product[matches], return_index=True)
    sold, seen = (sales_of(model.ranker.model.trends, products, span) for span in (SEASON, TOUCHED_WEEKS))
    best = catalogue.ids(matches[first[np.lexsort((-seen, -sold))[:_FOUND]]])
    exact = [text] if catalogue.registry.find_texts([text])[0] >= 0 else []
    found = described(model, list(dict.fromkeys([*exact, *best]))[:_FOUND])
    return {"found": found, "total": len(products)}


def find_values(model: Recommender, column: str, text: str) -> dict[str, Any]:
    """A column's values that hold every word, each with its count of items. Of many, the commonest."""
    catalogue = model.ranker.catalogue
    if column not in catalogue.columns.columns:
        return {"found": [], "total": 0}
    held = catalogue.exact_values_of(np.flatnonzero(catalogue.stock.listed[: len(catalogue)]))[1]
    counts = np.bincount(held, minlength=catalogue.columns.exact.count)
    own = _values_in(model, catalogue.columns.columns.index(column))
    own = own[counts[own] > 0]
    spelled = catalogue.columns.exact.array().take(own)
    own = own[_holding(pc.utf8_slice_codeunits(spelled, len(column) + len(SEPARATOR)), text)]
    shown = own[np.argsort(-counts[own], kind="stable")[:_OFFERED]]
    texts = _texts(model, shown)
    # Numbers and dates go by their size. Other values have none, and follow by the alphabet.
    order = np.lexsort((np.array(list(map(folded, texts)), str), catalogue.columns.magnitude[shown]))
    found = [(texts[place], int(counts[shown[place]])) for place in order]
    return {"found": found, "total": len(own)}


def count_items(model: Recommender, where: Mapping[str, Any]) -> int:
    """How many available items meet some conditions."""
    catalogue = model.ranker.catalogue
    tests = [numbered("rule", each, model.tools.searcher.columns) for each in read_conditions("rule", where)]
    listed = np.flatnonzero(catalogue.stock.listed[: len(catalogue)]).astype(np.int32)
    return len(matching(tests, catalogue.stock, listed))


def described(model: Recommender, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Each item's id, name, and (column, value) pairs. An unknown item is marked."""
    catalogue, items = model.ranker.catalogue, []
    for item, number in zip(ids, catalogue.registry.find_texts(ids).tolist()):
        entry: dict[str, Any] = {"id": item, "name": item, "values": [], "note": "not in the catalogue"}
        if number >= 0:
            values = catalogue.exact_values_of(np.array([number]))[1]
            values = values[np.argsort(catalogue.columns.column[values], kind="stable")]
            available = catalogue.stock.listed[number] or catalogue.variants.available[number]
            entry = {
                "id": item,
                "name": catalogue.names([number])[0] or item,
                "values": [text.split(SEPARATOR, 1) for text in catalogue.columns.exact.texts(values)],
                "note": "" if available else "unavailable",
            }
        items.append(entry)
    return items


def _values_in(model: Recommender, column: int) -> np.ndarray:
    values = model.ranker.catalogue.columns
    return np.flatnonzero(values.column[: values.exact.count] == column)


def _texts(model: Recommender, values: np.ndarray) -> list[str]:
    return [text.partition(SEPARATOR)[2] for text in model.ranker.catalogue.columns.exact.texts(values)]


def _holding(texts: pa.Array, words: str) -> np.ndarray:
    """The places of the texts that hold all the words, in any order and case, singular or plural."""
    places, texts = np.arange(len(texts)), _plain(texts)
    for word in set(_plain(pa.array([words.replace("-", " ")]))[0].as_py().lower().split()):
        found = pc.match_substring_regex(texts, _in_either_number(word), ignore_case=True)
        texts, places = texts.filter(found), places[found.to_numpy(zero_copy_only=False)]
    return places


def _plain(texts: pa.Array) -> pa.Array:
    """Without the accents, apostrophes and hyphens that people leave out when they search."""
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"[\p{Mn}'’`-]", "")


def _in_either_number(word: str) -> str:
    """A pattern for the start that an English word shares with its singular or its plural."""
    for ending, shared in _ENDINGS:
        if (stem := word.removesuffix(ending)) != word and len(stem) >= _SHORTEST_STEM:
            return re.escape(stem) + shared
    return re.escape(word)
