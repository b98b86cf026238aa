"""A user's own recommenders under the same replay. They run in the caller's process, on plain dataframes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.features.logins import plain_ids_of
from streamrec.pipelines.evaluation.carts import CartLists
from streamrec.pipelines.evaluation.cases import LENGTH, Case
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.pipelines.evaluation.figures import STREAMREC, WITHOUT_FOREST
from streamrec.pipelines.evaluation.replay import cart_of, hashes_of, replay
from streamrec.pipelines.evaluation.rivals import is_settings
from streamrec.pipelines.evaluation.rules import RULES, Lists
from streamrec.pipelines.reading.stored_events import cells_of
from streamrec.records import BLOCK, GUEST, PROFILES, basket_bounds, basket_times, conformed, token
from streamrec.rows import id_text
from streamrec.rows.profiles import merge_profiles
from streamrec.settings import Settings, read_settings
from streamrec.settings.inputs import ItemSettings

_MOST_READ = 100 * LENGTH  # of a model's answer, in search of ten distinct items


class EvaluatedModel(Protocol):
    """With a fourth parameter, a list of item ids, `recommend` is also asked to complete carts."""

    def fit(self, events: pd.DataFrame, items: pd.DataFrame) -> Any: ...
    def learn(self, events: pd.DataFrame) -> Any: ...
    def recommend(self, user: str | None, at: pd.Timestamp, exclude_seen: bool) -> Iterable[Any]: ...


class Answers(NamedTuple):
    lists: list[Lists]
    carts: list[CartLists]  # empty if it takes no cart


def check_models(models: Any) -> dict[str, EvaluatedModel | Settings]:
    """Refuse what cannot be replayed, before any work starts. Settings are read."""
    if not isinstance(models, Mapping):
        raise InputError(
            'models: expected a dict of recommenders or settings by name, as in {"ours": model}.'
        )
    for name, model in models.items():
        if not isinstance(name, str) or name in ("", STREAMREC, WITHOUT_FOREST, *RULES):
            raise InputError(f"models: the name {name!r} is taken, or is no text. Choose another.")
        if is_settings(model):
            continue
        has_methods = all(callable(getattr(model, method, None)) for method in ("fit", "learn", "recommend"))
        if isinstance(model, type) or not has_methods or not _takes(model, 3):
            raise InputError(
                f"models: {name!r} must be an object with the methods fit(events, items), learn(events) and "
                "recommend(user, at, exclude_seen), or else settings."
            )
    return {name: read_settings(model) if is_settings(model) else model for name, model in models.items()}


def replay_model(
    name: str,
    model: EvaluatedModel,
    log: CutLog,
    items: ItemSettings,
    cases: list[Case],
    carts: list[Case],
    new: list[frozenset[int]],
    report: Callable[[int], None],
) -> Answers:
    """`new` is as in `Baselines`, and `report` is told how many cases are done."""

    def learn(events: pa.Table, _: int) -> None:
        if len(events):
            model.learn(_events(events, log))

    def ask(*arguments: Any) -> list[int]:
        answer = model.recommend(*arguments)
        if isinstance(answer, str | pd.DataFrame) or not isinstance(answer, Iterable):
            raise InputError(f"models: {name!r} recommended {answer!r:.100}. Return item ids, best first.")
        return hashes_of(list(dict.fromkeys(map(id_text, islice(answer, _MOST_READ))))[:LENGTH])

    past = pd.concat([_events(log.store.read_table(ref), log) for ref in log.past], ignore_index=True)
    model.fit(past, _catalogue(log, items, past["item"]))
    found = Answers([], [])
    for case, rows in replay(log, cases, carts if _takes(model, 4) else [], learn):
        user, at = plain_ids_of(rows["user"][:1])[0].as_py() or None, _local(np.array([case.time]), log)[0]
        if case.cart:
            found.carts.append(CartLists(*(ask(who, at, False, cart_of(case, rows)) for who in (user, None))))
        else:
            report(done := len(found.lists))
            found.lists.append(Lists(ask(user, at, False), ask(user, at, True) if new[done] else []))
    return found


def _takes(model: EvaluatedModel, arguments: int) -> bool:
    try:
        inspect.signature(model.recommend).bind(*range(arguments))
    except TypeError:
        return False
    return True


def _events(block: pa.Table, log: CutLog) -> pd.DataFrame:
    block, bounds = conformed(block, BLOCK), basket_bounds(block)
    columns = {
        "user": pc.if_else(pc.equal(block["user"], GUEST), None, plain_ids_of(block["user"])),
        "item": block["item"],
        "basket": block["sequence"].take(bounds[:-1].repeat(np.diff(bounds))).cast(pa.string()),
    }
    if log.names.type:
        columns["type"] = block["type"]
    if log.names.visitor:
        columns["visitor"] = plain_ids_of(block["visitor"])
    return pa.table(columns).to_pandas(use_threads=False).assign(time=_local(basket_times(block), log))


def _catalogue(log: CutLog, items: ItemSettings, sold: pd.Series) -> pd.DataFrame:
    rows = merge_profiles([PROFILES.empty_table(), *(log.store.read_table(ref) for ref in log.items)])
    columns = {
        name: cells_of(rows["attributes"], token(name, ""), name in items.verbatim)
        for name in items.attributes
    }
    described = pa.table(columns | {"item": rows["id"]} | ({"title": rows["name"]} if items.name else {}))
    frame = described.to_pandas().set_index("item")
    return (
        frame.reindex(frame.index.union(sold.unique(), sort=False))
        .rename_axis("item")
        .reset_index()
        .astype("string")
    )


def _local(times: np.ndarray, log: CutLog) -> pd.DatetimeIndex:
    return (
        pd.DatetimeIndex(times.astype("datetime64[us]"), tz="UTC")
        .tz_convert(log.names.timezone)
        .tz_localize(None)
    )
