"""One of a shop's pages as a shopper would get it, under draft rules. No exposure is recorded."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic_core import to_jsonable_python

from streamrec.arguments import MAX_SHELVES, MAX_VALUES
from streamrec.errors import RequestError
from streamrec.features.families.entries import COUNT, KEY
from streamrec.lists.arms import arm_number, names_nobody
from streamrec.lists.shelves import lists_items, page
from streamrec.pipelines.reports.shelf_rules import Shelf, rules_of
from streamrec.pipelines.serving.bodies import Body, Text
from streamrec.pipelines.serving.page.drafts import (
    Draft,
    RefusedEdit,
    ShelfEdit,
    draft_of,
    drafted,
    edited,
    settings_text,
)
from streamrec.pipelines.serving.page.likeness import why_alike
from streamrec.pipelines.serving.page.lookups import count_items, described
from streamrec.recommender import Recommender
from streamrec.requests import REQUESTS
from streamrec.results import Ranking
from streamrec.rows import id_text
from streamrec.settings.experiments import Arm, Experiment
from streamrec.settings.shelves import check_against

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
_MOST_EDITS = 32  # that the page has made while it waited for an answer
_EXPLAINED = 48  # items of a shelf
_REASONS, _SLIGHT = 2, 0.2  # a reason with less than this share of the first one's part is left out


class View(Body):
    """All that the page's address holds, and the changes that are to be made to its drafts."""

    page: Literal["home", "product", "cart"] = "home"
    user: Text | None = None
    item: Text | None = None  # on a product page
    cart: list[Text] = Field([], max_length=MAX_VALUES)
    shelves: Annotated[list[Text], Field(max_length=MAX_SHELVES)] | None = None  # None: the usual ones
    arms: dict[Text, Text] = Field({}, max_length=MAX_SHELVES)  # by experiment, the one to show
    drafts: dict[Text, Draft] = Field({})  # by shelf
    edits: list[ShelfEdit] = Field([], max_length=_MOST_EDITS)
    history: Annotated[int, Field(ge=0)] = 30

    @property
    def context(self) -> list[str]:
        return self.cart if self.page != "product" else [self.item] if self.item else []


def preview(model: Recommender, view: View) -> dict[str, Any]:
    """The shelves with their rules, items and reasons, the settings that give them, and the history."""
    own = {name: shelf for name, shelf in model.shelves.items() if lists_items(shelf)}
    offered = {**own, **{name: shelf for name, shelf in _SAMPLES.items() if name not in own}}
    wanted = _usual(view, own) if view.shelves is None else view.shelves
    names = [name for name in wanted if name in offered]
    drafts, replaced = _drafts(model, view, offered)
    arms = {name: _arm(model, view, each) for name, each in model.experiments.items() if name in names}
    live = {name: arms[name][1].shelf if name in arms else offered[name] for name in names}
    # What an arm sets for itself stays, whatever becomes of its shelf.
    fixed = {name: _keys_of_arm(live[name], offered[name]) for name in names}
    tried = {name: _tried(live[name], drafts.get(name, {}), fixed[name]) for name in names}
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
            "kind": _kind(offered[name] if shelf is None else shelf),
            "holdout": shelf is None,
            "only_bought": bool(shelf and shelf.get("only_bought")),
            "unseen": bool(shelf and shelf.get("exclude_seen")),
            "variety": (shelf or {}).get("variety", 0),
            "sample": name not in own,
            "experiment": arms[name][0] if name in arms else None,
            "overruled": any(key in fixed[name] for key in drafts.get(name, {})),
            "rules": _rules(model, shelf or {}, live[name] or {}, fixed[name]),
            "items": _cards(model, view, shelf or {}, lists[name]),
            "before": list(before[name] or ()),
        }
        for name, shelf in tried.items()
    ]
    to_paste = [name for name in offered if name in drafts or (name in names and name not in own)]
    return {
        "shelves": shelves,
        "own": list(own),
        "offered": list(offered),
        "compared": compared,
        "drafts": drafts,
        "replaced": replaced,
        "restarts": [each.name for name, each in model.experiments.items() if name in drafts],
        "settings": settings_text({name: drafted(offered[name], drafts.get(name, {})) for name in to_paste}),
        "cart": described(model, view.cart),
        "item": described(model, [view.item])[0] if view.item else None,
        "attributes": model.settings.items.attributes,
        **_shopper(model, view),
    }


def _drafts(
    model: Recommender, view: View, offered: Mapping[str, Shelf]
) -> tuple[dict[str, Draft], list[str]]:
    """The drafts after the view's edits, and the rules that gave way to a new one."""
    drafts, replaced = {}, []
    for name, live in offered.items():
        edits = [edit for edit in view.edits if name in edit.shelves]
        if not edits and name not in view.drafts:
            continue
        shelf = drafted(live, view.drafts.get(name, {}))
        _check(model, name, shelf)
        for edit in edits:
            earlier, shelf = shelf, edited(shelf, edit)
            if edit.action in ("boost", "only", "hide"):
                replaced += [label for label in _labels(earlier) if label not in _labels(shelf)]
        _check(model, name, shelf)
        if draft := draft_of(shelf, live):
            drafts[name] = draft
    return drafts, list(dict.fromkeys(replaced))


def _check(model: Recommender, name: str, shelf: Shelf) -> None:
    """Refuse a draft that the service would not take, as when its address is older than the columns."""
    try:
        check_against(shelf, model.settings.items.rule_columns)
        for rule in rules_of(shelf):
            if rule.where:
                count_items(model, rule.where)
    except RequestError as error:
        if "comparison" in error.problem:
            raise RefusedEdit("That is a comparison, and not a value. Choose “is between”.") from None
        raise RefusedEdit(f"The shelf “{name}” cannot have this rule: {error.problem}") from None


def _labels(shelf: Shelf) -> list[str]:
    return [rule.label for rule in rules_of(shelf)]


def _rules(model: Recommender, shelf: Shelf, live: Shelf, fixed: list[str]) -> list[dict[str, Any]]:
    """The rules that gave a shelf's list."""
    live_labels = _labels(live)
    return [
        {
            "label": rule.label,
            "live": rule.label in live_labels,
            "fixed": rule.key in fixed,
            "columns": list(rule.where or ()),
            "items": count_items(model, rule.where) if rule.where else None,
            "idle_on": None if _is_in_force(model, rule.boost) else _day(model, model.ranker.clock),
        }
        for rule in rules_of(shelf)
    ]


def _is_in_force(model: Recommender, boost: Mapping[str, Any] | None) -> bool:
    """False for a boost whose dates leave out the log's latest event, by which lists go."""
    boosts = REQUESTS["recommend"].call({"user": None, "boost": boost}).arguments["boost"]
    return all(model.tools.rules.in_force(boosts or (), model.ranker.clock))


def _day(model: Recommender, time: int) -> str:
    return str(pd.Timestamp(time, unit="us", tz=model.settings.events.timezone).date())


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


def _keys_of_arm(arm: Shelf | None, shelf: Shelf) -> list[str]:
    return [key for key, value in (arm or {}).items() if value != shelf.get(key)]


def _tried(live: Shelf | None, draft: Draft, fixed: list[str]) -> Shelf | None:
    if live is None:
        return None
    return drafted(live, {key: value for key, value in draft.items() if key not in fixed})


def _fill(
    model: Recommender, shelves: Mapping[str, Shelf | None], user: str | None, context: list[str]
) -> dict[str, Ranking | None]:
    """The lists that `page` gives for these shelves. None is a holdout."""
    filled = {name: shelf for name, shelf in shelves.items() if shelf is not None}
    asked = REQUESTS["page"].call({"user": user, "shelves": filled, "context": context}).arguments
    lists = page(model.shop(filled), asked)
    return {name: lists.get(name) for name in shelves}


def _cards(model: Recommender, view: View, shelf: Shelf, top: Ranking | None) -> list[dict[str, Any]]:
    """Each item with its fields, what speaks for it here, and what boosts multiply its odds by."""
    if top is None:
        return []
    cards, kind = described(model, top.items), _kind(shelf)
    for place, card in enumerate(cards):
        card["fields"] = [(column, to_jsonable_python(cells[place])) for column, cells in top.fields.items()]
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
        item.update(day=_day(model, entry.time), type=entry.type, times=times.get(entry.item, 0))
    return {"guest": False, "history": history, "remembered": len(past)}
