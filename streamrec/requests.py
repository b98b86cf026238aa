"""Each request, defined once: by a method of `Requests`, whose arguments are in `streamrec.arguments`.

A recommender answers the methods itself, and a service passes them on. `REQUESTS` describes them, for HTTP
and for the shelves in the settings.
"""

import inspect
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar, Unpack

from streamrec.arguments import ARGUMENTS, CART
from streamrec.errors import RequestError, suggest
from streamrec.results import Explanation, HistoryEntry, Ranking

if TYPE_CHECKING:
    import pandas as pd

Id = str | int
Ids = Id | Iterable[Id] | None
Columns = Mapping[str, Any] | None
Boosts = Iterable[Mapping[str, Any]] | None
Pins = Mapping[int, Id] | None

REQUIRED = inspect.Parameter.empty


Method = TypeVar("Method", bound=Callable[..., Any])


class ListRules(TypedDict, total=False):
    """The rules that every method which lists items takes, beside `user`, `visitor` and `n`.

    Parameters
    ----------
    at
        The time of the request; by default the log's clock, or the user's latest event.
    exclude
        Items to leave out. Those that the user has dismissed are left out anyway.
    exclude_seen
        Leave out all that the user has an event for.
    exclude_bought
        Leave out what the user took with a goal type: ever, or within this many days.
    max_shown
        Such as {"times": 3, "days": 7}: leave out what the user was shown that often in so many days,
        and has not touched since.
    where
        Conditions by column, which all must hold: a value, a list of values, or a dict of "gt", "gte",
        "lt", "lte", "contains" and "not", such as {"price": {"gte": 2, "lt": 5}}.
    max_per
        By column, the most items that may share a value.
    variety
        From 0 to 1: how far to avoid items that are like those above them.
    boost
        Up to 16 rules that multiply items' odds. {"where": {"brand": "north"}, "times": 1.5} does so for
        the items that meet its conditions; under 1 buries them. {"by": "margin"} multiplies by a column,
        raised to any "power". A rule holds only between its "from" and "until" dates, if it has them.
    pin
        Up to 100 items by position, from 1. One that is unavailable or ruled out is not shown.
    fields
        Columns whose values the answer gives for each item.
    """

    at: Any
    exclude: Ids
    exclude_seen: bool
    exclude_bought: bool | float
    max_shown: Mapping[str, float] | None
    where: Columns
    max_per: Mapping[str, int] | None
    variety: float | None
    boost: Boosts
    pin: Pins
    fields: str | Iterable[str] | None


_OFF_BY_DEFAULT = ("exclude_seen", "exclude_bought")  # the other rules are None by default


class Call(NamedTuple):
    """A request with all its arguments, checked. It can be pickled; `call(model)` gives the answer."""

    name: str
    arguments: dict[str, Any]

    def __call__(self, model: "Requests") -> Any:
        return model.answer(self)


class Parameter(NamedTuple):
    check: Callable[[str, Any], Any]
    json: Any  # a type for pydantic, with the limits for HTTP
    default: Any  # or REQUIRED
    meaning: str


class RequestSpec:
    """What one method of `Requests` takes and gives."""

    def __init__(self, method: Callable[..., Any]) -> None:
        signature, text = inspect.signature(method), inspect.getdoc(method) or ""
        self.name = method.__name__
        self.summary = text.split("\n")[0]
        self.gives = signature.return_annotation
        meanings = documented_parameters(text)
        self.parameters: dict[str, Parameter] = {}
        for name, given in list(signature.parameters.items())[1:]:  # the first is `self`
            check, json = CART if name == "item" and given.annotation == Ids else ARGUMENTS[name]
            self.parameters[name] = Parameter(check, json, given.default, meanings.get(name, ""))
        # A default of None stays None: it means that the argument is not given.
        self.defaults = {name: each.default for name, each in self.parameters.items()}
        self._required = [name for name, default in self.defaults.items() if default is REQUIRED]

    def call(self, given: Mapping[str, Any]) -> Call:
        """Check arguments by name, and fill in the defaults."""
        arguments = self.defaults | self.checked(given)
        for name in self._required:
            if arguments[name] is REQUIRED:
                raise RequestError(name, f"{self.name} needs this argument.")
        return Call(self.name, arguments)

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the arguments that are not their defaults, checked."""
        checked = {}
        for name, value in given.items():
            if (parameter := self.parameters.get(name)) is None:
                raise RequestError(
                    name, f"{self.name} has no such argument. {suggest(name, self.parameters)}"
                )
            if value is not parameter.default:
                checked[name] = parameter.check(name, value)
        return checked


def documented_parameters(docstring: str) -> dict[str, str]:
    """What a docstring in numpy's style says of each parameter. One entry may name several."""
    section = docstring.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", section, re.MULTILINE)
    return {name.lstrip("*"): " ".join(text.split()) for names, text in entries for name in names.split(", ")}


def _with_rules(method: Method) -> Method:
    """Spell out a method's `**rules` in its signature and its docstring, for `help` and for `RequestSpec`."""
    signature, text = inspect.signature(method), inspect.getdoc(method) or ""
    rules = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if name in _OFF_BY_DEFAULT else None,
            annotation=annotation,
        )
        for name, annotation in ListRules.__annotations__.items()
    ]
    own = [parameter for name, parameter in signature.parameters.items() if name != "rules"]
    method.__signature__ = signature.replace(parameters=[*own, *rules])  # type: ignore[attr-defined]
    documented = documented_parameters(text)
    entries = [
        f"{name}\n{textwrap.indent(textwrap.fill(meaning, 100), '    ')}\n"
        for name, meaning in documented_parameters(inspect.getdoc(ListRules) or "").items()
        if name not in documented
    ]
    method.__doc__ = text.replace("\nExamples\n", "".join(entries) + "\nExamples\n")
    return method


class Requests(ABC):
    """The methods that read a model."""

    @abstractmethod
    def answer(self, call: Call) -> Any:
        """The result of a checked request."""

    def _ask(self, name: str, arguments: dict[str, Any]) -> Any:
        """`arguments` are the method's locals."""
        given = {key: value for key, value in arguments.items() if key not in ("self", "rules")}
        return self.answer(REQUESTS[name].call(given | arguments.get("rules", {})))

    @_with_rules
    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        *,
        visitor: Id | None = None,
        context: Ids = None,
        features: Columns = None,
        only_bought: bool = False,
        repeat_context: bool = False,
        search: str = "auto",
        budget: int | None = None,
        deadline_ms: float | None = None,
        rerank: bool = True,
        explore: bool = False,
        seed: int | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The best items for a user or a guest.

        Parameters
        ----------
        user
            An account's id; or a visitor's, if no account has it. No id, or an unknown one, is a guest.
        visitor
            An id of the log's `events.visitor`. It stands for the account that last logged in there. Beside
            `user`, it counts only while that account is unknown and nobody has logged in there.
        n
            The length of the list. It is shorter only if too few items are allowed.
        context
            Items just viewed or in the cart, oldest first. They are not remembered.
        features
            The occasion: values of the log's `events.context` columns.
        only_bought
            List only what the user took with a goal type, in the variant that they took last.
        repeat_context
            Context items may be listed.
        search
            "auto", "exact" or "mcts".
        budget, deadline_ms
            The search stops once it has scored this many items, or after this many milliseconds.
        rerank
            False gives the ranker's own scores, without the forests.
        explore, seed
            Add a random draw to each item's score, the larger the less is known of the item. A seed makes it
            repeatable.

        Examples
        --------
        >>> from streamrec import examples
        >>> model = examples.model()
        >>> sorted(model.recommend("bo", n=3))
        ['biscuits', 'milk', 'tea']
        >>> model.recommend("ada", n=1, where={"aisle": "dairy"}).items
        ['parmesan']
        >>> model.recommend("ada", n=2, where={"price": {"gte": 5}}, pin={1: "truffles"}).items
        ['truffles', 'parmesan']
        """
        return self._ask("recommend", locals())

    @_with_rules
    def rank(
        self,
        user: Id | None,
        items: Iterable[Id],
        n: int | None = None,
        *,
        weights: Iterable[float] | None = None,
        visitor: Id | None = None,
        context: Ids = None,
        features: Columns = None,
        rerank: bool = True,
        explore: bool = False,
        seed: int | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The given items, each once, best first.

        Parameters
        ----------
        items
            Your own candidates. Unavailable ones are left out, and unknown ones come last.
        n
            The most items to give; by default all.
        weights
            A positive number for each item, such as a search engine's relevance. It multiplies the odds.
        user, visitor
            As for `recommend`.
        context, features, rerank, explore, seed
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().rank("bo", ["caviar", "sauce", "tea"]).items
        ['tea', 'sauce', 'caviar']
        >>> examples.model().rank("bo", ["milk", "tea"], weights=[1e9, 1]).items
        ['milk', 'tea']
        """
        return self._ask("rank", locals())

    @_with_rules
    def similar(
        self,
        item: Ids,
        n: int = 10,
        *,
        user: Id | None = None,
        visitor: Id | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The items that go with an item or a cart: sauce for spaghetti.

        Parameters
        ----------
        item
            An item of the catalogue or the log, or a list of up to 1,000, whose unknown ones are ignored.
        user, visitor
            With one, the best of them are ordered for that user.
        n
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().similar("spaghetti", n=2).items
        ['parmesan', 'sauce']
        """
        return self._ask("similar", locals())

    @_with_rules
    def alternatives(
        self,
        item: Ids,
        n: int = 10,
        *,
        user: Id | None = None,
        visitor: Id | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The items that could stand in an item's place: other spaghetti.

        Parameters
        ----------
        item
            An item of the catalogue or the log, or a list of up to 1,000, whose unknown ones are ignored.
        user, visitor
            With one, the best of them are ordered for that user.
        n
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().alternatives("spaghetti", n=1).items
        ['penne']
        """
        return self._ask("alternatives", locals())

    @_with_rules
    def trending(
        self,
        n: int = 10,
        *,
        over: str = "days",
        user: Id | None = None,
        visitor: Id | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The items that the most people have taken of late.

        Parameters
        ----------
        over
            "hours", "days" or "weeks": a purchase counts half after 6 hours, 3 days or 40 days.
        user, visitor
            Whose past the rules go by. The order is the same for everyone.
        n
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().trending(over="weeks", where={"aisle": "sweets"}).items
        ['biscuits', 'truffles']
        """
        return self._ask("trending", locals())

    @_with_rules
    def newest(
        self,
        n: int = 10,
        *,
        user: Id | None = None,
        visitor: Id | None = None,
        **rules: Unpack[ListRules],
    ) -> Ranking:
        """The items that appeared last: by their first event, or by their row if it came before that.

        The rows of the first catalogue date nothing, so its items that have no event come last.

        Parameters
        ----------
        user, visitor
            With one, the latest month's arrivals are ordered by how well they suit that user, too.
        n
            As for `recommend`.

        Examples
        --------
        >>> import pandas as pd
        >>> from streamrec import examples
        >>> model = examples.model()
        >>> _ = model.learn(pd.DataFrame({"user": ["bo"], "item": ["matcha"], "time": ["2024-03-25"]}))
        >>> model.newest(n=1).items
        ['matcha']
        """
        return self._ask("newest", locals())

    def recommend_values(
        self,
        user: Id | None,
        attribute: str,
        n: int = 5,
        *,
        visitor: Id | None = None,
        context: Ids = None,
        features: Columns = None,
        at: Any = None,
        exclude_seen: bool = False,
        exclude_bought: bool | float = False,
        where: Columns = None,
        boost: Boosts = None,
        search: str = "auto",
    ) -> Ranking:
        """The values of an attribute that a user is likeliest to take next, such as brands, as `items`.

        Parameters
        ----------
        attribute
            An attribute or a field.
        n
            The most values to give.
        exclude_seen, exclude_bought, where, boost
            As for `recommend`. They say which items count towards their values, and how much.
        user, visitor, context, features, at, search
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().recommend_values("bo", "aisle", n=1).items
        ['drinks']
        """
        return self._ask("recommend_values", locals())

    @_with_rules
    def page(
        self,
        user: Id | None,
        shelves: Iterable[str],
        *,
        visitor: Id | None = None,
        context: Ids = None,
        features: Columns = None,
        n: int | None = None,
        record: bool = True,
        **rules: Unpack[ListRules],
    ) -> dict[str, Ranking]:
        """The lists of several shelves, from one version and with no item twice.

        Parameters
        ----------
        shelves
            Up to 32 names from the settings' `[shelves]`. Earlier ones have the first choice of items.
        context
            Items just viewed or in the cart. Shelves of the kinds `similar` and `alternatives` start from
            them, and are empty without them.
        user, visitor, features
            As for `recommend`.
        exclude, where, boost, fields
            They apply to every shelf, beside its own.
        n, max_per, max_shown, variety, exclude_seen, exclude_bought
            They take the place of each shelf's own.
        pin
            It takes the place of the first shelf's own.
        record
            False for a preview, which no report or experiment counts, and no service learns as shown.

        Examples
        --------
        >>> from streamrec import examples
        >>> page = examples.model().page("ada", ["cart", "home"], context=["spaghetti"])
        >>> page["cart"].items, "sauce" in page["home"]
        (['sauce'], False)
        """
        return self._ask("page", locals())

    @_with_rules
    def recommend_many(
        self,
        users: Iterable[Id],
        n: int | None = None,
        *,
        shelf: str | None = None,
        context: Ids = None,
        features: Columns = None,
        only_bought: bool = False,
        repeat_context: bool = False,
        search: str = "auto",
        budget: int | None = None,
        deadline_ms: float | None = None,
        rerank: bool = True,
        explore: bool = False,
        seed: int | None = None,
        **rules: Unpack[ListRules],
    ) -> "pd.DataFrame":
        """Many users' lists from one version, with the columns user, rank, item and score, and any fields.

        Parameters
        ----------
        users
            Up to ten million ids. Each gets one list, and an unknown one a guest's.
        n
            The length of each list; by default 10, or the shelf's.
        shelf
            The name of a shelf to fill for each user. The other arguments then apply as on a `page`.
        context, features, only_bought, repeat_context
            As for `recommend`.
        search, budget, deadline_ms, rerank, explore, seed
            As for `recommend`, for each list.

        Examples
        --------
        >>> from streamrec import examples
        >>> lists = examples.model().recommend_many(["ada", "bo"], n=1, where={"aisle": "dairy"})
        >>> lists[["user", "rank", "item"]].to_numpy().tolist()
        [['ada', 1, 'parmesan'], ['bo', 1, 'milk']]
        """
        return self._ask("recommend_many", locals())

    def audience(
        self,
        item: Id,
        n: int = 1000,
        *,
        users: Iterable[Id] | None = None,
        exclude_seen: bool = False,
        at: Any = None,
    ) -> "pd.DataFrame":
        """The users who are likeliest to take an item in the next two weeks: user, rank and score.

        Parameters
        ----------
        item
            An item of the catalogue or the log.
        n
            The most users to give.
        users
            Up to ten million ids to choose among; by default all. Those without an event are left out. A
            user's score does not depend on the others.
        exclude_seen
            Leave out the users who have an event for the item.
        at
            When the two weeks start; by default at the latest event.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().audience("tea", users=["ada", "bo"])["user"].tolist()
        ['bo', 'ada']
        """
        return self._ask("audience", locals())

    def explain(
        self,
        user: Id | None,
        item: Id,
        *,
        visitor: Id | None = None,
        context: Ids = None,
        features: Columns = None,
        at: Any = None,
        boost: Boosts = None,
        rerank: bool = True,
    ) -> Explanation:
        """The score that `recommend` and `rank` give an item, split into readable parts.

        Parameters
        ----------
        item
            An item of the catalogue or the log.
        user, visitor, context, features, at, boost, rerank
            As for `recommend`.

        Examples
        --------
        >>> from streamrec import examples
        >>> why = examples.model().explain("bo", "tea")
        >>> abs(sum(why.parts.values()) - why.score) < 1e-9
        True
        """
        return self._ask("explain", locals())

    def history(
        self, user: Id | None = None, n: int = 20, *, visitor: Id | None = None
    ) -> list[HistoryEntry]:
        """A user's latest distinct items, newest first, with the time and type of each one's last event.

        Parameters
        ----------
        user, visitor
            As for `recommend`. An unknown user has none.
        n
            The most items to give.

        Examples
        --------
        >>> from streamrec import examples
        >>> sorted(entry[0] for entry in examples.model().history("bo"))
        ['biscuits', 'milk', 'tea']
        """
        return self._ask("history", locals())

    def users(self) -> list[str]:
        """The ids of the users who have an event, in order.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().users()[:2]
        ['ada', 'bo']
        """
        return self._ask("users", locals())


REQUESTS = {
    name: RequestSpec(method)
    for name, method in vars(Requests).items()
    if not name.startswith("_") and name != "answer"
}
