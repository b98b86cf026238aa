"""One of a shop's pages as a shopper would get it, under draft rules. No exposure is recorded."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamrec.arguments import MAX_BOOSTS, MAX_SHELVES, MAX_VALUES
from streamrec.features.families.entries import COUNT, KEY
from streamrec.lists.arms import arm_number, names_nobody
from streamrec.lists.shelves import lists_items, page
from streamrec.pipelines.serving.bodies import Body, Text
from streamrec.pipelines.serving.page.drafts import DraftRule, Shelf, drafted, settings_text
from streamrec.pipelines.serving.page.likeness import why_alike
from streamrec.pipelines.serving.page.lookups import count_items, described
from streamrec.recommender import Recommender
from streamrec.requests import REQUESTS
from streamrec.rows import id_text
from streamrec.settings.experiments import Arm, Experiment

# Shelves to try, beside the shop's own. A page shows them while the shop has none that suit it.
_SAMPLES: dict[str, Shelf] = {
    "alternatives": {"kind": "alternatives", "n": 4},
    "goes-with": {"kind": "similar", "n": 4, "variety": 0.25},
    "for-you": {"n": 8, "variety": 0.25},
    "trending": {"kind": "trending", "n": 4},
    "buy-again": {"only_bought": True, "n": 4},
    "newest": {"kind": "newest", "n": 4},
}
_USUAL_SAMPLES = {
    "home": ("for-you", "trending"),
    "product": ("alternatives", "goes-with"),
    "cart": ("goes-with", "for-you"),
}
_SUITED_KINDS = {
    "home": ("recommend", "trending", "newest"),
    "product": ("alternatives", "similar"),
    "cart": ("similar",),
}
_EXPLAINED = 48  # items of a shelf
_REASONS, _SLIGHT = 2, 0.2  # a reason with less than this share of the first one's part is left out


class View(Body):
    """All that the page's address holds."""

    page: Literal["home", "product", "cart"] = "home"
    user: Text | None = None
    item: Text | None = None  # on a product page
    cart: list[Text] = Field([], max_length=MAX_VALUES)
    shelves: Annotated[list[Text], Field(max_length=MAX_SHELVES)] | None = None  # None: the usual ones
    arms: dict[Text, Text] = Field({}, max_length=MAX_SHELVES)  # by experiment, the one to show
    rules: list[DraftRule] = Field([], max_length=MAX_BOOSTS)
    unseen: bool = False
    variety: Annotated[float, Field(ge=0, le=1)] | None = None  # None: each shelf's own
    history: Annotated[int, Field(ge=0)] = 30

    @property
    def context(self) -> list[str]:
        return self.cart if self.page != "product" else [self.item] if self.item else []


def preview(model: Recommender, view: View) -> dict[str, Any]:
    """The shelves with their items and reasons, the settings that give them, and the shopper's history."""
    own = {name: shelf for name, shelf in model.shelves.items() if lists_items(shelf)}
    offered = {**own, **{name: shelf for name, shelf in _SAMPLES.items() if name not in own}}
    names = _usual(view, own) if view.shelves is None else view.shelves
    plain = {name: offered[name] for name in names if name in offered}
    counts = [count_items(model, rule.column, rule.test) for rule in view.rules]
    drafts = {
        name: drafted(name, shelf, view.rules, view.unseen, view.variety) for name, shelf in plain.items()
    }
    arms = {name: _arm(model, view, each) for name, each in model.experiments.items() if name in plain}
    live = plain | {name: arm.shelf for name, (_, arm) in arms.items()}
    tried = drafts | {name: _drafted_arm(view, name, plain[name], arm) for name, (_, arm) in arms.items()}
    lists = _fill(model, tried, view.user, view.context)

    # Arrows follow from the view alone, so that they outlast a reload and new events.
    compared, before = None, lists
    if tried != live:
        compared, before = "rules", _fill(model, live, view.user, view.context)
    elif view.page != "product" and view.cart:
        compared, before = "cart", _fill(model, live, view.user, view.cart[:-1])
    shelves = [
        {
            "name": name,
            "kind": _kind(plain[name] if shelf is None else shelf),
            "holdout": shelf is None,
            "only_bought": bool(shelf and shelf.get("only_bought")),
            "sample": name not in own,
            "experiment": arms[name][0] if name in arms else None,
            "items": _cards(model, view, shelf or {}, lists[name]),
            "before": before[name],
        }
        for name, shelf in tried.items()
    ]
    changed = {name: shelf for name, shelf in drafts.items() if shelf != own.get(name)}
    return {
        "shelves": shelves,
        "offered": list(offered),
        "compared": compared,
        "counts": counts,
        "settings": settings_text(changed),
        "cart": described(model, view.cart),
        "item": described(model, [view.item])[0] if view.item else None,
        "attributes": model.settings.items.attributes,
        **_shopper(model, view),
    }


def _kind(shelf: Shelf) -> str:
    return shelf.get("kind", "recommend")


def _usual(view: View, own: Mapping[str, Shelf]) -> list[str]:
    where = "home" if view.page == "product" and not view.item else view.page  # to choose an item from
    suited = [name for name, shelf in own.items() if _kind(shelf) in _SUITED_KINDS[where]]
    return suited[:MAX_SHELVES] or list(_USUAL_SAMPLES[where])


def _arm(model: Recommender, view: View, experiment: Experiment) -> tuple[dict[str, Any], Arm]:
    """The arms to choose from, and the one to show: by default the shopper's own. A guest is in none."""
    user, own = id_text(view.user), None
    if not names_nobody(model.settings.events, user):
        own = experiment.arms[arm_number(model.shop({}), experiment, user)].name
    arms = {arm.name: arm for arm in experiment.arms}
    shown = arms.get(view.arms.get(experiment.name, own or "")) or Arm(
        "", 0, dict(model.shelves[experiment.shelf])
    )
    return {"name": experiment.name, "arms": list(arms), "own": own, "shown": shown.name}, shown


def _drafted_arm(view: View, name: str, shelf: Shelf, arm: Arm) -> Shelf | None:
    """Rules change the shelf, so an arm keeps whatever it has in place of the shelf's."""
    if arm.shelf is None:
        return None
    kept = {key: value for key, value in arm.shelf.items() if value != shelf.get(key)}
    return {**drafted(name, arm.shelf, view.rules, view.unseen, view.variety), **kept}


def _fill(
    model: Recommender, shelves: Mapping[str, Shelf | None], user: str | None, context: list[str]
) -> dict[str, list[str]]:
    """The items that `page` gives for these shelves. None is a holdout."""
    filled = {name: shelf for name, shelf in shelves.items() if shelf is not None}
    asked = REQUESTS["page"].call({"user": user, "shelves": filled, "context": context}).arguments
    lists = page(model.shop(filled), asked)
    return {name: lists[name].items if name in filled else [] for name in shelves}


def _cards(model: Recommender, view: View, shelf: Shelf, items: list[str]) -> list[dict[str, Any]]:
    """Each item with what speaks for it on this kind of shelf, and what boosts multiply its odds by."""
    cards, kind = described(model, items), _kind(shelf)
    user, context = view.user if kind == "recommend" else None, None if kind == "trending" else view.context
    theirs = described(model, view.context)
    for card in cards[:_EXPLAINED]:
        why = model.explain(user, card["id"], context=context, boost=shelf.get("boost"))
        reasons = [] if kind == "newest" else why.reasons(len(why.parts))
        if kind == "similar":  # only what the context adds
            general = model.explain(None, card["id"]).parts
            reasons = [reason for reason in reasons if reason not in general]
        least = _SLIGHT * max((why.parts[reason] for reason in reasons), default=0)
        reasons = [reason for reason in reasons if reason in why.particular or why.parts[reason] >= least]
        if kind == "alternatives":
            reasons = why_alike(model, card, theirs)
        card.update(reasons=reasons[:_REASONS], times=float(np.exp(why.parts.get("boost", 0))))
    return cards


def _shopper(model: Recommender, view: View) -> dict[str, Any]:
    """Whether the shopper is known, and their latest items with how often they took each."""
    ranker = model.ranker
    if (user := -1 if view.user is None else ranker.histories.find(view.user)) < 0:
        return {"guest": True, "history": [], "remembered": 0}
    past, entries = model.history(view.user, len(ranker.catalogue) + 1), ranker.histories.entries(user)
    times = dict(zip(ranker.catalogue.ids(entries[:, KEY] - 1), entries[:, COUNT].tolist()))
    history = described(model, [entry.item for entry in past[: view.history]])
    for item, entry in zip(history, past):
        day = np.datetime64(entry.time, "us").astype("datetime64[D]")
        item.update(day=str(day), type=entry.type, times=times.get(entry.item, 0))
    return {"guest": False, "history": history, "remembered": len(past)}
