"""Which column gives each event's type, what the types weigh, and which say "shown" or "not this"."""

import numpy as np

from streamrec.pipelines.cli.init.choices import Choice, listing, rows_with
from streamrec.pipelines.cli.init.conditions import barring, selecting
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import mentions, words

_MOST_TYPES = 100
_WEIGHTS = {"view": 1, "wish": 2, "cart": 3, "purchase": 5}
_UNKNOWN = ""


def propose_types(log: Sample, item: str, basket: str) -> list[Choice]:
    """`type`, `weights`, `undo`, `shown` and `dismissed`, if a column says what happened in each row."""
    named = log.named("type")
    telling = [name for name in log.unused() if name not in named and _tells_a_funnel(log, name, item)]
    meanings = {name: _meanings(log, name, log.has(item)) for name in named + telling}
    usable = [name for name in meanings if _is_usable(name, meanings[name])]
    if not usable:
        return []
    # Where one column gives the kind of record and another the action, only the second has a funnel's steps.
    usable.sort(key=lambda name: -len(_WEIGHTS.keys() & meanings[name].values()))
    name = usable[0]
    kinds = meanings[name]
    if basket:  # a refund of a whole order need not name an item
        of_orders = _meanings(log, name, log.has(basket))
        kinds |= {kind: meaning for kind, meaning in of_orders.items() if meaning == "undo"}
    choices = log.choose("type", [name]) + _settings(log, name, kinds)
    return choices + _rows_without_type(log, name, item, any(choice.key == "shown" for choice in choices))


def meaning_of(kind: str) -> str:
    """The topic of the vocabulary that a type of event belongs to, or "" for one that it lacks."""
    if mentions(kind, "unwanted"):
        return "unwanted"
    if mentions(kind, "dismissed"):
        return "dismissed"
    lists_items = mentions(kind, "list") and mentions(kind, "view") and not mentions(kind, "wish")
    if (mentions(kind, "shown") or lists_items) and not mentions(kind, "click"):
        return "shown"
    if mentions(kind, "undo"):
        return "undo"
    if "".join(words(kind)) in mentions(kind, "purchase") and not mentions(kind, "view"):
        return "purchase"  # such as "checkout completed", of which the first word alone is a cart's
    return next((meaning for meaning in _WEIGHTS if mentions(kind, meaning)), _UNKNOWN)


def _meanings(log: Sample, name: str, rows: np.ndarray) -> dict[str, str]:
    """The values that a column has in some rows, each with its meaning."""
    kinds = log.texts[name].filter(rows & log.has(name)).unique()[: _MOST_TYPES + 1].to_pylist()
    return {kind: meaning_of(kind) for kind in kinds}


def _is_usable(name: str, kinds: dict[str, str]) -> bool:
    meanings = set(kinds.values())
    may_be_the_items = len(words(name)) == 1 and mentions(name, "line_type")
    if len(kinds) > _MOST_TYPES or (may_be_the_items and meanings == {_UNKNOWN}):
        return False
    return not meanings.isdisjoint([*_WEIGHTS, _UNKNOWN])


def _tells_a_funnel(log: Sample, name: str, item: str) -> bool:
    """Whether a column of any name holds views beside purchases, or one of types has refunds beside them."""
    if log.distinct(name) > _MOST_TYPES or log.has(name)[log.has(item)].mean() < 0.3:
        return False
    meanings = [meaning_of(kind) for kind in log.values(name)]
    if 4 * meanings.count(_UNKNOWN) >= len(meanings):
        return False
    if "shown" in meanings and not _WEIGHTS.keys().isdisjoint(meanings):
        return True
    others = {"view", "undo"} if mentions(name, "line_type") else {"view"}
    return not others.isdisjoint(meanings) and not {"cart", "purchase"}.isdisjoint(meanings)


def _settings(log: Sample, name: str, kinds: dict[str, str]) -> list[Choice]:
    def meaning(*meanings: str) -> list[str]:
        return [kind for kind in kinds if kinds[kind] in meanings]

    weights = {kind: _WEIGHTS.get(kinds[kind], 1) for kind in meaning(*_WEIGHTS, _UNKNOWN)}
    ranked = Choice("weights", dict(sorted(weights.items(), key=lambda pair: pair[1])))
    ranked.remark = "lists aim for the heaviest; other types are skipped"
    if skipped := [kind for kind in log.values(name) if kinds.get(kind, "unwanted") == "unwanted"]:
        ranked.remark = rows_with(name, skipped)
        ranked.left_out = log.among(name, skipped)
    choices = [ranked]
    if undo := meaning("undo"):
        remark = f"{rows_with(name, undo)}; each takes a purchase back"
        choices.append(Choice("undo", undo, remark=remark, left_out=log.among(name, undo)))
    for key in ("shown", "dismissed"):
        if found := meaning(key):
            choices.append(selecting(log, key, name, found))
    if (unknown := meaning(_UNKNOWN)) and len(kinds) > 1:
        question = f"what does {listing(unknown)} mean in {name!r}? Each weighs 1, as a view does"
        choices.append(Choice("weights", None, remark=f"{question}; raise it, or delete it to skip it"))
    return choices


def _rows_without_type(log: Sample, column: str, item: str, has_shown: bool) -> list[Choice]:
    """Records of other kinds, such as shown lists, which another column tells from those that have a type."""
    typed = log.has(column)
    for name in log.named("type"):
        kinds = _meanings(log, name, ~typed)
        if not kinds or len(kinds) > _MOST_TYPES or log.among(name, kinds)[typed].any():
            continue
        log.used.add(name)
        shown = [kind for kind in kinds if kinds[kind] == "shown" and not has_shown]
        choices = barring(log, "keep", name, [kind for kind in kinds if kind not in shown])
        if shown:
            choices.append(selecting(log, "shown", name, shown))
        with_items = _meanings(log, name, ~typed & log.has(item))
        if lost := [kind for kind, meaning in with_items.items() if meaning in _WEIGHTS]:
            choices[0].doubt = (
                f"{rows_with(name, lost)} have no {column!r}, and are left out; to learn "
                "them, merge the two columns in events.query"
            )
        return choices
    return []
