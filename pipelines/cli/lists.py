"""What the commands that print lists share: the options for a request's arguments, and the printing."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from streamrec.errors import RequestError
from streamrec.pipelines.cli.options import store_and_shelves
from streamrec.pipelines.terminal import note, out, ranking_table, say_json

if TYPE_CHECKING:
    from streamrec.recommender import Recommender
    from streamrec.results import Ranking

Command = Callable[..., None]

_SIGNS = {
    "=": "is",
    "!=": "not",
    "<": "lt",
    "<=": "lte",
    ">": "gt",
    ">=": "gte",
    "~": "contains",
    "!~": "lacks",
}
_CONDITION = re.compile(r"(.+?)(!=|!~|<=|>=|=|<|>|~)(.*)", re.DOTALL)


def _json(option: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RequestError(option, f"{text!r:.100} is not JSON: {error}.") from None


def _conditions(texts: Sequence[str], option: str = "--where") -> dict[str, Any]:
    """Conditions such as "brand=north" and "price<5", or in JSON, in the grammar of `where`."""
    given: dict[str, Any] = {}
    columns: dict[str, dict[str, Any]] = {}
    for text in texts:
        if text.lstrip().startswith("{"):
            given |= _json(option, text)
        elif found := _CONDITION.fullmatch(text):
            tests, operator = columns.setdefault(found[1].strip(), {}), _SIGNS[found[2]]
            may_repeat = operator in ("is", "not", "contains", "lacks")
            tests[operator] = [*tests.get(operator, []), found[3]] if may_repeat else found[3]
        else:
            raise RequestError(
                option, f"expected ATTRIBUTE=VALUE, or !=, <, <=, >, >=, ~ or !~, not {text!r:.100}."
            )
    for column, tests in columns.items():
        if column in given or ("is" in tests and len(tests) > 1) or {"not", "lacks"} <= tests.keys():
            raise RequestError(option, f"give {column!r} either its values or comparisons, and in one form.")
        if "lacks" in tests:
            tests["not"] = {"contains": tests.pop("lacks")}
        given[column] = tests.get("is", tests)
    return given


def _boosts(texts: Sequence[str]) -> list[Any]:
    rules = []
    for text in texts:
        if text.lstrip().startswith(("{", "[")):
            given = _json("--boost", text)
            rules += given if isinstance(given, list) else [given]
        elif found := re.fullmatch(r"by:([^=<>~]+?)(?:\^(-?\d*\.?\d+))?", text):
            rules.append({"by": found[1], "power": float(found[2] or 1)})
        elif found := re.fullmatch(r"(.+):\s*(\d*\.?\d+)", text, re.DOTALL):
            rules.append({"where": _conditions([found[1]], "--boost"), "times": float(found[2])})
        else:
            raise RequestError(
                "--boost",
                f"expected CONDITION:TIMES, as in brand=own:2, or by:COLUMN, not {text!r:.100}.",
            )
    return rules


def _pairs(option: str, form: str, pattern: str, texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        if not (found := re.fullmatch(pattern, text, re.DOTALL)):
            raise RequestError(option, f"expected {form}, not {text!r:.100}.")
        if pairs.setdefault(found[1], found[2]) != found[2]:
            raise RequestError(option, f"{found[1]} is given twice.")
    return pairs


def _pins(texts: Sequence[str]) -> dict[str, str]:
    return _pairs("--pin", "POSITION=ITEM, as in 1=i7", r"(\d+)=(.+)", texts)


def _caps(texts: Sequence[str]) -> dict[str, int]:
    caps = _pairs("--max-per", "ATTRIBUTE=COUNT, as in brand=2", r"(.+)=(\d{1,9})", texts)
    return {column: int(most) for column, most in caps.items()}


def _max_shown(text: str) -> dict[str, float]:
    if not (found := re.fullmatch(r"(\d{1,9})/(\d*\.?\d+)", text)):
        raise RequestError("--max-shown", f"expected TIMES/DAYS, as in 3/7, not {text!r:.100}.")
    return {"times": int(found[1]), "days": float(found[2])}


def _fields(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


class _Option(NamedTuple):
    kind: Any
    metavar: str | None
    help: str
    read: Callable[[Any], Any] = lambda value: value


_SEVERAL = list[str] | None
_OPTIONS = {
    "user": _Option(str | None, "ID", "Whom the list is for. Default: a guest."),
    "visitor": _Option(str | None, "ID", "A browser's or device's id, as in events.visitor."),
    "context": _Option(_SEVERAL, "ITEM", "An item just viewed or in the cart; may repeat."),
    "n": _Option(int | None, "COUNT", "How many items a list holds. Default: 10."),
    "exclude": _Option(_SEVERAL, "ITEM", "Leave this item out; may repeat."),
    "max_shown": _Option(
        str | None, "TIMES/DAYS", "Leave out what the user ignored so often in these last days.", _max_shown
    ),
    "where": _Option(
        _SEVERAL,
        "CONDITION",
        "As in brand=north, brand!=own, 'price<5' or title~tea; may repeat.",
        _conditions,
    ),
    "max_per": _Option(_SEVERAL, "ATTRIBUTE=COUNT", "The most items that share a value; may repeat.", _caps),
    "boost": _Option(
        _SEVERAL,
        "CONDITION:TIMES",
        "Multiply such items' odds; or by:margin, or by:margin^0.5; may repeat.",
        _boosts,
    ),
    "variety": _Option(float | None, "SHARE", "From 0 to 1: how far to avoid items like those above them."),
    "fields": _Option(_SEVERAL, "A,B", "Give these columns for each item.", _fields),
    "at": _Option(str | None, "TIME", "The time of the request. Default: the log's latest."),
    "pin": _Option(_SEVERAL, "POSITION=ITEM", "Put an item in this place; may repeat.", _pins),
    "exclude_seen": _Option(bool, None, "Only where the item is new to the user."),
    "exclude_bought": _Option(bool, None, "Leave out what the user has bought."),
    "exclude_bought_days": _Option(
        float | None, "DAYS", "Leave out what the user bought in these last days."
    ),
    "only_bought": _Option(bool, None, "Only what the user has bought before."),
    "repeat_context": _Option(bool, None, "Items of the context may be listed."),
}
_NOT_RULES = ("user", "visitor", "context", "only_bought", "repeat_context")
RULES = tuple(name for name in _OPTIONS if name not in _NOT_RULES)  # those of every list


def with_options(*names: str) -> Callable[[Command], Command]:
    """Add these options to a command. Its `**given` gets those that were used, as a request's arguments."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            for name in names:
                if (value := values.pop(name)) is not None and value is not False:
                    # --exclude-bought-days gives the argument `exclude_bought` its number.
                    values[name.removesuffix("_days")] = _OPTIONS[name].read(value)
            command(**values)

        own = list(inspect.signature(command).parameters.values())[:-1]
        parameters = [*own, *map(_parameter, names)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, meaning, _ = _OPTIONS[name]
    flag = "-n" if name == "n" else f"--{name.replace('_', '-')}"
    annotation: Any = Annotated[kind, typer.Option(flag, metavar=metavar, help=meaning)]
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def open_with_shelves(target: str, given: Mapping[str, Any]) -> "Recommender":
    """The model of a store or a settings file. It notes the user and the context items that it lacks."""
    from streamrec.lists.visits import known_items, user_number, with_one_id
    from streamrec.storage.loading import load

    store, file = store_and_shelves(target)
    model = load(store)
    if file:
        model.use_shelves(file.shelves, file.experiments)
    ids = {kind: given.get(kind) for kind in ("user", "visitor")}
    named = " or ".join(f"{kind} {text!r}" for kind, text in ids.items() if text is not None)
    if named and user_number(model.ranker, with_one_id(model.ranker, ids)["user"]) < 0:
        note(f"The store has no {named}, so this is a guest's list.")
    for item in given.get("context", ()):
        if not known_items(model.ranker.catalogue, [item]).size:
            note(f"The store has no item {item!r}, so the context leaves it out.")
    return model


def show(top: "Ranking", as_json: bool, reasons: Sequence[str] = ()) -> None:
    """Print a list."""
    if as_json:
        say_json(top.to_json())
    elif top.items:
        out.print(ranking_table(top, reasons))
    else:
        note("No available item passes the filters.")
