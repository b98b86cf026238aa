"""streamrec after the cut: it answers each case as it would have been served, and only then learns it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from streamrec.pipelines.cluster.task_progress import reporter
from streamrec.pipelines.evaluation.carts import CartLists
from streamrec.pipelines.evaluation.cases import LENGTH, Case
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.pipelines.evaluation.figures import STREAMREC, WITHOUT_FOREST
from streamrec.pipelines.evaluation.own_models import Answers
from streamrec.pipelines.evaluation.replay import cart_of, hashes_of, replay
from streamrec.pipelines.evaluation.rules import Baselines, Lists
from streamrec.recommender import Recommender
from streamrec.records import PROFILES, VISITOR_MARK
from streamrec.results import Ranking
from streamrec.rows.lines import with_outcomes
from streamrec.storage.loading import load
from streamrec.storage.snapshots import page_out

_SAMPLES, _SEARCHES, _LEAST_SEARCH_GAP = 5, 40, 15  # cases
_BUDGETS = (10, 25, 50, 100, 250, 500, 1000, 2000, 4000, 8000)
_MOST_USERS = 200_000  # in memory
_EPOCH = datetime.fromtimestamp(0, UTC)

Request = dict[str, Any]  # the arguments that `recommend` and `explain` share


@dataclass
class Predictions:
    """What the model answered, and what the report shows of it."""

    lists: dict[str, list[Lists]] = field(default_factory=lambda: {STREAMREC: [], WITHOUT_FOREST: []})
    carts: list[CartLists] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)  # of each item listed for a returning user
    taken: list[bool] = field(default_factory=list)
    recalls: dict[int, list[list[float]]] = field(default_factory=dict)  # by budget: (all, new) a search
    samples: list[dict[str, Any]] = field(default_factory=list)
    items: int = 0
    trunk: dict[str, Any] | None = None


def predict(log: CutLog, cases: list[Case], carts: list[Case], rules: Baselines) -> Predictions:
    """A task: replay the future on the model in the log's store."""
    model, report = load(log.store.location), reporter()
    trunk, attributes = model.reranker.trunk, model.settings.items.attributes
    found = Predictions(trunk=trunk and trunk | {"root": with_attribute_names(trunk["root"], attributes)})
    returning = [case.row for case in cases if case.history]
    samples = set(returning[:: -(-len(returning) // _SAMPLES)])
    searches = set(returning[:: max(_LEAST_SEARCH_GAP, len(returning) // _SEARCHES)])
    budgets = sorted({min(budget, model.ranker.item_count) for budget in _BUDGETS})
    news = iter(rules.new)
    for done, (case, request) in enumerate(_requests(model, log, cases, carts)):
        if done % 100 == 0:
            report(done)
        if case.cart:
            found.carts.append(_complete(model, request))
            continue
        served, lists = _answer(model, request, bool(new := next(news)))
        found.lists[STREAMREC].append(lists)
        plain = _answer(model, request | {"rerank": False}, bool(new))[1] if model.reranker.live else lists
        found.lists[WITHOUT_FOREST].append(plain)
        taken = [item in case.taken for item in lists.all]
        if case.history:
            found.probabilities += served.probabilities
            found.taken += taken
        if case.row in samples:
            sample = _sample(model, request, served, taken)
            found.samples.append(sample | {"time": log.spell(case.time), "baskets": case.history})
        if case.row in searches:
            by_target = [_recalls(model, request | {"exclude_seen": flag}, budgets) for flag in (False, True)]
            for budget, *recalls in zip(budgets, *by_target):
                found.recalls.setdefault(budget, []).append(recalls)
    found.items = model.ranker.item_count
    return found


def predict_rival(log: CutLog, cases: list[Case], carts: list[Case], rules: Baselines) -> Answers:
    """A task: only the lists, from the model of other settings. Its log may order the cases otherwise."""
    model, report = load(log.store.location), reporter()
    new = dict(zip(cases, rules.new))
    lists: dict[Case, Lists] = {}
    completions: dict[Case, CartLists] = {}
    for done, (case, request) in enumerate(_requests(model, log, cases, carts)):
        if done % 100 == 0:
            report(done)
        if case.cart:
            completions[case] = _complete(model, request)
        else:
            lists[case] = _answer(model, request, bool(new[case]))[1]
    return Answers([lists[case] for case in cases], [completions[cart] for cart in carts])


def with_attribute_names(node: dict[str, Any], attributes: Sequence[str]) -> dict[str, Any]:
    """A trunk's splits with the catalogue's names for the attributes, which the ranker only numbers."""
    if "branch" in node:
        return node
    feature = re.sub(r"^attribute (\d+)", lambda found: f"{attributes[int(found[1]) - 1]}:", node["feature"])
    sides = {side: with_attribute_names(node[side], attributes) for side in ("left", "right")}
    return node | sides | {"feature": feature}


def _answer(model: Recommender, request: Request, took_new: bool) -> tuple[Ranking, Lists]:
    """The list that would be served, and both lists. That of new items is only made where it can matter."""
    top = model.recommend(**request, n=LENGTH)
    new = model.recommend(**request, n=LENGTH, exclude_seen=True) if took_new and not top.guest else top
    return top, Lists(hashes_of(top.items), hashes_of(new.items))


def _complete(model: Recommender, request: Request) -> CartLists:
    guest: Request = request | {"user": None}
    tops = (model.recommend(**asked, n=LENGTH) for asked in (request, guest))
    return CartLists(*(hashes_of(top.items) for top in tops))


def _requests(
    model: Recommender, log: CutLog, cases: list[Case], carts: list[Case]
) -> Iterator[tuple[Case, Request]]:
    """Each case, at the moment when the model has learned every earlier event and no later one."""
    waiting: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for ref in log.later_items:
        for row in log.store.read_table(ref).to_pylist():
            waiting[row["id"]].append(row)

    outcomes = log.store.read_table(log.future_outcomes)
    outcome_times, learned, snapshot = outcomes["time"].to_numpy(), 0, model.commit.snapshot

    def learn(events: pa.Table, now: int) -> None:
        nonlocal learned, snapshot
        if model.ranker.users_in_memory > _MOST_USERS:
            snapshot = page_out(log.store, model.ranker, snapshot)
        if waiting and (due := [row for item in events["item"].to_pylist() for row in waiting.pop(item, ())]):
            model.ranker.learn_items(pa.Table.from_pylist(due, PROFILES))
        before, learned = learned, int(outcome_times.searchsorted(now))
        model.ranker.learn(with_outcomes(events, outcomes[before:learned]))

    for case, rows in replay(log, cases, carts, learn):
        (event,) = rows[:1].to_pylist()
        user, occasion = event["user"] or None, event["occasion"] or ()
        if visitor := event["visitor"]:  # who may log in with this very basket
            user = model.ranker.histories.shopper_id(event["user"], visitor.removeprefix(VISITOR_MARK))
        features = {
            name: [cell.removeprefix(f"{name}=") for cell in occasion if cell.startswith(f"{name}=")]
            for name in log.names.context
        }
        at = _EPOCH + timedelta(microseconds=case.time)
        yield case, {"user": user, "at": at, "features": features, "context": cart_of(case, rows) or None}


def _recalls(model: Recommender, request: Request, budgets: list[int]) -> list[float]:
    def best(**search: Any) -> set[str]:
        return set(model.recommend(**request, n=LENGTH, rerank=False, **search).items)

    exact = best(search="exact")
    return [
        len(exact & best(search="mcts", budget=budget)) / len(exact) if exact else 1 for budget in budgets
    ]


def _sample(model: Recommender, request: Request, served: Ranking, taken: list[bool]) -> dict[str, Any]:
    catalogue = model.ranker.catalogue

    def label(item: str) -> str:
        (number,) = catalogue.registry.find_texts([item])
        (name,) = catalogue.names([number])
        single = ((key, v) for key, v in catalogue.attributes(number).items() if isinstance(v, str))
        values = (f"{key} {value}" if len(value) < 3 else value for key, value in single)
        return f"{name} ({item})" if name else " · ".join([item, *values][:4])

    rows = [
        {
            "item": item,
            "name": label(item),
            "probability": probability,
            "taken": hit,
            "reasons": model.explain(item=item, **request).reasons(2),
        }
        for item, probability, hit in zip(served.items, served.probabilities, taken)
    ]
    history = [label(item) for item, _ in model.history(request["user"], LENGTH)]
    return {"user": request["user"].removeprefix(VISITOR_MARK), "history": history, "list": rows}
