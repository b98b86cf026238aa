"""Columns that say what a user thought of an item, or only that it was shown: `dismissed` and `shown`."""

from collections.abc import Sequence

import numpy as np

from streamrec.pipelines.cli.init import checks
from streamrec.pipelines.cli.init.choices import Choice, listing
from streamrec.pipelines.cli.init.conditions import asking, barring, flags_of, matching, selecting
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions, says_only

_SCALES = {1: 0.5, 5: 3, 10: 6, 100: 60}  # the best rating, and the lowest that is a choice
_MOST_REACTIONS = 6
_MOST_STARS = 10
_UNRATED = 0.3  # so large a share of zeros is no opinion


def propose_opinions(log: Sample, user: str, earlier: Sequence[Choice]) -> list[Choice]:
    """Conditions, and questions about columns that may call for one, beside the `earlier` choices."""
    taken = {choice.key for choice in earlier if choice.value is not None}
    choices: list[Choice] = []
    for name in log.unused():
        choice = _unclicked(log, name) or _dislikes(log, name) or _low_ratings(log, name)
        if choice is None:
            choices += _perhaps_ratings(log, name, user)
            continue
        log.used.add(name)
        if choice.value is None:
            choices.append(choice)
        elif choice.key in taken:  # a row would have to meet both conditions, so these rows are only skipped
            meeting = log.texts[name].filter(matching(log, name, choice.value))
            choices += barring(log, "keep", name, meeting.drop_null().unique().to_pylist())
        else:
            taken.add(choice.key)
            choices.append(choice)
    return choices


def _unclicked(log: Sample, name: str) -> Choice | None:
    """A log of impressions, with a flag on those that were taken."""
    if not says_only(name, "click", "flagging") or log.distinct(name) != 2:
        return None
    flags = flags_of(list(log.values(name))) or {}
    if not (passed := [value for value, clicked in flags.items() if not clicked]):
        return None
    return selecting(log, "shown", name, passed)


def _dislikes(log: Sample, name: str) -> Choice | None:
    """Thumbs and the like, as words or flags."""
    is_against = says_only(name, "dismissed", "flagging")
    in_words = is_named(name, "rating") and not log.is_numeric(name)
    if not (is_against or in_words or mentions(name, "liking")) or log.distinct(name) > _MOST_REACTIONS:
        return None
    values = list(log.values(name))
    flags = flags_of(values)
    all_liked = all(mentions(value, "liked") and not mentions(value, "disliked") for value in values)
    if is_against:
        against = [value for value, flag in (flags or {}).items() if flag]
    elif len(values) == 1 or all_liked:
        return None
    elif flags is not None and len(values) <= 3 and not (log.all_numbers(name) > 1).any():
        against = ["-1"] if "-1" in values else [value for value in values if not flags[value]]
    elif log.is_numeric(name):
        return None  # a scale
    elif not (against := [value for value in values if mentions(value, "disliked")]):
        return asking("dismissed", name, f"does {listing(values)} in {name!r} mean a dislike?", '["down"]')
    if not against:
        return None
    return selecting(log, "dismissed", name, against)


def _low_ratings(log: Sample, name: str) -> Choice | None:
    """The lower part of a scale. A row without a rating is a choice."""
    known = is_named(name, "rating") or (mentions(name, "rating") and not mentions(name, "average"))
    if not known or not log.is_numeric(name):
        return None
    given = _numbers(log, name)
    best = next((best for best in _SCALES if given.max() <= best), None)
    if best is None or (2 * given % 1).any():
        return _asking_about_scale(name, given)
    least = 0 if given.min() < 0 else _SCALES[best]
    rows = f"rows whose {name!r} is below {least:g}"
    if best > 1 and least > 0 and (given == 0).mean() > _UNRATED:
        rows += ", but for 0, which seems to mean unrated"
        return selecting(log, "dismissed", name, {"gt": 0, "lt": least}, rows)
    return selecting(log, "dismissed", name, {"lt": least}, rows)


def _perhaps_ratings(log: Sample, name: str, user: str) -> list[Choice]:
    """A question about a few small numbers, unless they are evidently something else."""
    if mentions(name, "not_an_opinion", "quantity", "measure", "kind", "average", "service", "status"):
        return []
    if mentions(name, "identifier") - {"n", "no", "num"} or not log.is_numeric(name):
        return []
    given = _numbers(log, name)
    levels = np.unique(given)
    is_scale = len(levels) >= 3 or set(levels) == {-1, 1}
    if not is_scale or np.abs(levels).max() > _MOST_STARS or (2 * levels % 1).any():
        return []
    if checks.numbers_lines(log, name, user):
        return []
    return [_asking_about_scale(name, given)]


def _asking_about_scale(name: str, given: np.ndarray) -> Choice:
    question = f"is {name!r}, from {given.min():g} to {given.max():g}, a rating of the item?"
    return asking("dismissed", name, question, f"{{ lt = {(given.min() + given.max()) / 2:.2g} }}")


def _numbers(log: Sample, name: str) -> np.ndarray:
    numbers = log.all_numbers(name)
    return numbers[np.isfinite(numbers)]
