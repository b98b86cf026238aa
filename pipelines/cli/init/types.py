"""Which column gives each event's type, and what the types weigh."""

from streamrec.pipelines.cli.init.samples import Choice, Sample, listing
from streamrec.pipelines.cli.init.vocabulary import mentions, words

_MOST_TYPES = 100
_WEIGHTS = {"view": 1, "wish": 2, "cart": 3, "purchase": 5}


def propose_types(log: Sample, item: str) -> list[Choice]:
    """`type`, `weights` and `undo`, if a column says what happened in each row."""
    named = log.named("type")
    for name in named + [name for name in log.unused() if name not in named and _tells_a_funnel(log, name)]:
        types = log.texts[name].filter(log.has(item)).drop_null().unique().to_pylist()
        meanings = {kind: _meaning(kind) for kind in types[: _MOST_TYPES + 1]}
        unknown = [kind for kind, meaning in meanings.items() if not meaning]
        undo = [kind for kind, meaning in meanings.items() if meaning == "undo"]
        weights = {
            kind: _WEIGHTS.get(meaning, 1) for kind, meaning in meanings.items() if meaning in (*_WEIGHTS, "")
        }
        vague = len(words(name)) == 1 and mentions(name, "line_type")  # it may be the item's type
        if not weights or len(types) > _MOST_TYPES or (vague and unknown == types):
            continue
        skipped = [kind for kind in log.values(name) if kind not in weights and kind not in undo]
        ranked = Choice("weights", dict(sorted(weights.items(), key=lambda pair: pair[1])))
        ranked.remark = "lists aim for the heaviest; other types are skipped"
        if skipped:
            ranked.remark = f"rows whose {name!r} is {listing(skipped)}"
            ranked.left_out = log.among(name, skipped)
        choices = [*log.choose("type", [name]), ranked]
        if undo:
            remark = f"rows whose {name!r} is {listing(undo)}; each takes a purchase back"
            choices.append(Choice("undo", undo, remark=remark, left_out=log.among(name, undo)))
        if unknown and len(types) > 1:
            question = f"what does {listing(unknown)} mean in {name!r}? Each weighs 1, as a view does"
            choices.append(Choice("weights", None, remark=f"{question}; raise it, or delete it to skip it"))
        return choices
    return []


def _tells_a_funnel(log: Sample, name: str) -> bool:
    """Whether a column of any name holds views beside purchases, or one of types has refunds beside them."""
    if log.distinct(name) > _MOST_TYPES or log.filled(name) < 0.9:
        return False
    meanings = [_meaning(kind) for kind in log.values(name)]
    others = {"view", "undo"} if mentions(name, "line_type") else {"view"}
    known = 4 * meanings.count("") < len(meanings)
    return known and not others.isdisjoint(meanings) and not {"cart", "purchase"}.isdisjoint(meanings)


def _meaning(kind: str) -> str:
    """A topic of the vocabulary, or "" for a type that it lacks."""
    if mentions(kind, "unwanted", "disliked") or (
        mentions(kind, "view") and mentions(kind, "shown") and not mentions(kind, "wish")
    ):
        return "unwanted"
    if mentions(kind, "undo"):
        return "undo"
    if (
        "".join(words(kind)) in mentions(kind, "purchase")
        and len(words(kind)) > 1
        and not mentions(kind, "view")
    ):
        return "purchase"  # such as "checkout completed", of which the first word alone is a cart's
    return next((meaning for meaning in _WEIGHTS if mentions(kind, meaning)), "")
