"""The rule by which a query reads cells of text.

A cell stays text, so an id leaves the query as it was written. Wherever the query compares, sorts or computes
with it, it is read as the number, time or flag that it is everywhere else in the product. The syntax tree is
changed to say so: `qty <> 0` becomes `streamrec_number(qty, 'qty') <> 0`.
"""

import copy
import json
import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import duckdb
import pyarrow as pa

from streamrec.pipelines.reading.sql.cells import Cells, Holding, Kind, kind_of_type
from streamrec.rows.columns import folded
from streamrec.settings.queries import Node, field_name, nodes_of, parse, string_of

_READABLE = ("number", "time", "flag")
_EQUALITIES = {"EQUAL", "NOTEQUAL", "DISTINCT_FROM", "NOT_DISTINCT_FROM", "IN", "NOT_IN"}
_CONSTANTS: dict[str, Kind] = {"INTEGER": "number", "NUMERIC": "number", "BOOLEAN": "flag"}
_NOW = {"current_date", "current_timestamp", "localtimestamp"}  # which the parser takes for columns

# Functions that take any type, so that DuckDB's list of functions does not tell what they do with it.
_EXTREMES = {"min": "arg_min", "max": "arg_max"}
_BY_KEY = {"arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by", "arg_min_null", "arg_max_null"}
_QUANTILES = {"median", "quantile", "quantile_disc"}
# The functions whose result is like their first argument.
_PASSING = {"first", "last", "any_value", "lag", "lead", "first_value", "last_value", "nullif", "trim"}
_PASSING |= {"greatest", "least", *_EXTREMES, *_BY_KEY, *_QUANTILES}


class Signature(NamedTuple):
    """One form of a function."""

    arguments: tuple[Kind, ...]
    result: Kind


def apply_typing_rule(tree: Node, cells: Cells, ids: Collection[str]) -> None:
    """Change a query's tree. `ids` are the columns that the settings name as such."""
    rule = _Rule(tree, cells, ids)
    for node in list(nodes_of(tree)):
        rule.apply(node)


class _Rule:
    """Changes one node at a time, after those within it. Columns are known by their names alone."""

    def __init__(self, tree: Node, cells: Cells, ids: Collection[str]) -> None:
        self._cells, self._ids = cells, set(map(folded, ids))
        self._aliases: dict[str, Node] = {}
        for node in nodes_of(tree):
            named = [(each["alias"], each) for each in node.get("select_list", ())]
            named += [(each["key"], each["value"]) for each in node.get("replace_list", ())]
            for alias, expression in named:
                if alias and folded(alias) != folded(field_name(expression)):
                    self._aliases.setdefault(folded(alias), expression)
        for name in [name for name in self._ids if name in self._aliases]:  # as in `select sku as item`
            expression = self._aliases[name]
            self._ids.update(folded(field_name(each)) for each in _branches(expression) or [expression])

    def apply(self, node: Node) -> None:
        form = node.get("type")
        if not isinstance(form, str):
            return
        if form.startswith("COMPARE_"):
            operands = node.get("children") or [
                node[side] for side in ("left", "right", "input", "lower", "upper") if side in node
            ]
            self._compare(operands, ordering=form.removeprefix("COMPARE_") not in _EQUALITIES)
        elif node.get("class") == "CAST":
            self._cast(node)
        elif node.get("class") in ("FUNCTION", "WINDOW"):
            self._call(node)
        elif _branches(node):
            self._unify(_branches(node))
        elif "modifiers" in node:
            self._sort_rows(node)

    def _compare(self, operands: Sequence[Node], ordering: bool) -> None:
        columns = [self._holding(each) for each in operands if string_of(each) is None]
        literals = {self._literal_kind(text) for text in map(string_of, operands) if text is not None}
        kinds, types = {each.kind for each in columns}, [each.kind for each in columns if each.typed]
        if types and (ordering or any("literal" in each for each in operands)):
            kind = types[0]
        elif types:  # perhaps a join of ids, which DuckDB settles unless the text is known to be a value
            kind = types[0] if kinds.isdisjoint(("", "text")) else "text"
        elif ordering:
            kind = _kind_of_ordering(kinds, literals)
            if kind == "text" and "text" not in literals:
                for column in columns:
                    self._cells.require_one_kind(column.name)
        else:
            kind = _kind_of_equality(columns, literals)
        day_first = next((each.day_first for each in columns if each.day_first is not None), None)
        for each in operands:
            if kind in _READABLE:
                self._read(each, kind, day_first=day_first)
            elif not kind:
                self._wrap(each, "streamrec_words(cell, name)")

    def _cast(self, node: Node) -> None:
        """An explicit cast reads a column as the product does, where that differs from DuckDB's way."""
        kind = kind_of_type(node["type_expr"].get("type_name", ""))
        if kind in _READABLE and node["child"]["class"] != "CONSTANT":
            holding = self._holding(node["child"])
            plain = holding.iso or holding.is_id or (holding.whole and kind != "time")
            if holding.name and not plain:
                self._read(node["child"], kind, strict=not node["try_cast"])

    def _unify(self, branches: Sequence[Node]) -> None:
        """Give the branches of a CASE or COALESCE one type. Beside an id, a number becomes text."""
        holdings = [self._holding(each) for each in branches]
        kind: Kind = next((each.kind for each in holdings if each.typed), "")
        if kind not in _READABLE:
            return
        keeps_text = any(
            each.name and not each.typed and (each.is_id or each.kind == "text") for each in holdings
        )
        for branch, holding in zip(branches, holdings):
            if keeps_text and holding.typed and "literal" in branch:
                branch["literal"]["kind"] = "STRING"
            elif not keeps_text and holding.name:
                self._read(branch, kind)

    def _call(self, node: Node) -> None:
        name, arguments = node["function_name"].lower(), _arguments(node)
        for part in ("orders", "arg_orders"):
            if node.get(part):  # a frame that is measured in the key's values takes no second key
                measured = part == "orders" and "EXPR" in node["start"] + node["end"]
                node[part] = self._sorted_by(node[part], break_ties=not measured)
        if node.get("order_bys", {}).get("orders"):
            node["order_bys"]["orders"] = self._sorted_by(node["order_bys"]["orders"])

        if name in _EXTREMES and len(arguments) == 1:
            if key := self._extreme_key(arguments[0], "max" in name):
                node["arguments"].append({**node["arguments"][0], "expression": key})
                _rename(node, _EXTREMES[name])
        elif name in _BY_KEY and len(arguments) > 1:
            if key := self._extreme_key(arguments[1], "max" in name):
                _replace(arguments[1], key)
        elif name in ("greatest", "least"):
            self._compare(arguments, ordering=True)
        elif name == "nullif" and arguments and not self._holding(arguments[0]).is_id:
            self._compare(arguments, ordering=False)
        elif name in _QUANTILES and arguments:
            self._read(arguments[0], "time" if self._holding(arguments[0]).kind == "time" else "number")
        elif name not in _PASSING:
            self._read_arguments(name, arguments)

    def _read_arguments(self, function: str, arguments: Sequence[Node]) -> None:
        """Read the arguments that a function takes as numbers, times or flags, and not as text."""
        signatures = _signatures(function, len(arguments))
        for place, argument in enumerate(arguments):
            taken = {signature.arguments[place] for signature in signatures}
            if taken.isdisjoint(_READABLE) or argument["class"] == "CONSTANT":
                continue
            own = self._holding(argument).kind
            shifted = function in ("+", "-") and "interval" in (self._holding(at).kind for at in arguments)
            if "time" in taken and (own == "time" or shifted):
                self._read(argument, "time")
            elif taken.isdisjoint(("text", "")):
                kinds: tuple[Kind, ...] = (own, "number", "time", "flag")
                self._read(argument, next(kind for kind in kinds if kind in taken and kind in _READABLE))

    def _sort_rows(self, query: Node) -> None:
        """Sort a query's rows by the values of its ORDER BY."""
        for modifier in query["modifiers"]:
            orders = modifier.get("orders", [])
            for order in orders:
                order["expression"] = self._selected(query, order["expression"])
            if len(typed := self._sorted_by(orders)) > len(orders):
                modifier["orders"] = typed
                if query["type"] != "SELECT_NODE":  # a UNION can be sorted only by its bare columns
                    outer = parse("from (select 1)") | {"modifiers": query["modifiers"]}
                    outer["from_table"]["subquery"]["node"] = query | {"modifiers": []}
                    query.clear()
                    query.update(outer)

    def _selected(self, query: Node, key: Node) -> Node:
        """The expression that a key of ORDER BY stands for, if it is a position or hides a file's column."""
        selected = query.get("select_list", [])
        if key.get("literal", {}).get("kind") == "INTEGER":
            before = selected[: int(key["literal"]["text"])]
            if len(before) == int(key["literal"]["text"]) > 0 and all(at["class"] != "STAR" for at in before):
                alias = before[-1]["alias"]
                key = _expression("cell") | {"column_names": [alias]} if alias else copy.deepcopy(before[-1])
        if len(key.get("column_names", ())) == 1 and self._cells.describe(field_name(key)):
            for each in selected:
                if folded(each["alias"]) == folded(field_name(key)):
                    return copy.deepcopy(each) | {"alias": ""}
        return key

    def _sorted_by(self, orders: Sequence[Node], break_ties: bool = True) -> list[Node]:
        """Keys of sorting, with each cell's value before its text. Cells that have none come last."""
        keys = []
        for order in orders:
            value = self._sort_value(order["expression"])
            if value:
                keys.append(order | {"expression": value})
            if break_ties or not value:
                keys.append(order)
        return keys

    def _extreme_key(self, node: Node, greatest: bool) -> Node | None:
        """The key by which the least or greatest cell is chosen. One that has a value goes first."""
        if not (value := self._sort_value(node)):
            return None
        test = "is not null" if greatest else "is null"
        return _expression(f"if(cell is null, null, row(read {test}, read, cell))", cell=node, read=value)

    def _sort_value(self, node: Node) -> Node | None:
        holding = self._holding(node)
        if not holding.is_id:
            self._cells.require_one_kind(holding.name)
        if holding.typed or holding.kind not in ("number", "time"):
            return None
        value = copy.deepcopy(node)
        self._read(value, holding.kind, strict=False, day_first=True if holding.sorts_either_way else None)
        return value

    def _read(self, node: Node, kind: Kind, strict: bool = True, day_first: bool | None = None) -> None:
        """Have an expression read as a kind. Its own dates go before `day_first`."""
        if (text := string_of(node)) is not None:
            if kind == "time" and re.fullmatch(r"\d{4}(-\d\d)?", text):  # a year or a month, from its start
                text = node["literal"]["text"] = f"{text}-01-01"[:10]
            if self._literal_kind(text) != kind:
                return
        holding = self._holding(node)
        if holding.typed or node["class"] in ("STAR", "LAMBDA") or (text is None and "literal" in node):
            return
        if kind == "time":
            day_first = day_first if holding.day_first is None else holding.day_first
            self._wrap(node, f"streamrec_time(cell, name, {json.dumps(day_first)})", strict)
        elif kind == "flag":
            self._wrap(node, "streamrec_flag(cell, name)", strict)
        elif holding.whole or re.fullmatch(r"\d{1,18}", text or ""):
            self._wrap(node, "streamrec_whole(cell, name)", strict)
        else:
            if strict and holding.is_id and folded(holding.name) in self._ids:
                self._cells.require_numbers(holding.name)
            self._wrap(node, "streamrec_number(cell, name)", strict)

    def _wrap(self, node: Node, call: str, strict: bool = True) -> None:
        name = _expression("''")
        if strict:
            name["literal"]["text"] = field_name(node) or self._holding(node).name or "an expression"
        _replace(node, _expression(call, cell=node, name=name))

    def _literal_kind(self, text: str) -> Kind:
        if not re.search(r"\d", text):
            return "text"
        return "time" if re.fullmatch(r"\d{4}-\d\d", text) else self._cells.kind_of_texts(pa.array([text]))

    def _holding(self, node: Node, followed: Collection[str] = ()) -> Holding:
        """What an expression holds, as far as its form and the files tell. `followed` are aliases."""
        if name := field_name(node):
            if holding := self._cells.describe(name):
                return holding._replace(is_id=True) if folded(name) in self._ids else holding
            if folded(name) in self._aliases and folded(name) not in followed:
                return self._holding(self._aliases[folded(name)], {*followed, folded(name)})
            return Holding("time", typed=True) if name.lower() in _NOW else Holding()
        if "literal" in node:
            kind = _CONSTANTS.get(node["literal"]["kind"], "")
            return Holding(kind, typed=bool(kind))
        if node["class"] == "CAST":
            kind = kind_of_type(node["type_expr"].get("type_name", ""))
            return Holding(kind, typed=kind != "text")
        if node.get("subquery_type") == "SCALAR":
            return self._first_known(node["subquery"]["node"].get("select_list", ()), followed)
        if "function_name" not in node:
            return self._first_known(_branches(node), followed)
        function, arguments = node["function_name"].lower(), _arguments(node)
        if function in _PASSING:
            return self._first_known(arguments[:1], followed)
        return _result_of(function, arguments, [self._holding(each, followed).kind for each in arguments])

    def _first_known(self, nodes: Sequence[Node], followed: Collection[str]) -> Holding:
        holdings = [self._holding(node, followed) for node in nodes]
        known = [each for each in holdings if each.kind]
        if len(known) > 1 and not known[0].typed:  # the first column's digits say nothing of the others'
            return known[0]._replace(
                whole=all(each.whole for each in known), iso=all(each.iso for each in known)
            )
        return known[0] if known else Holding()


def _kind_of_ordering(kinds: set[Kind], literals: set[Kind]) -> Kind:
    """How texts are compared for order. It is not known for two expressions that make text."""
    if "text" in literals:
        return "text"
    if "time" in kinds | literals:
        return "time"
    if "number" in kinds or ("number" in literals and "text" not in kinds):
        return "number"
    return "" if "" in kinds else "text"


def _kind_of_equality(columns: Sequence[Holding], literals: set[Kind]) -> Kind:
    """How texts are tested for equality. Ids are equal only as text, and any column in a join may be one."""
    kinds = {each.kind for each in columns} | literals
    if kinds == {"time"} and any(each.name for each in columns):
        return "time"
    if kinds != {"number"} or len(columns) != 2 or any(each.is_id for each in columns):
        return "text"
    first, second = columns
    in_one_row = first.tables & second.tables and folded(first.name) != folded(second.name)
    return "number" if in_one_row and not (first.whole and second.whole) else "text"


def _result_of(function: str, arguments: Sequence[Node], kinds: Sequence[Kind]) -> Holding:
    """What a function gives for arguments of some kinds. Text that it makes may be of any kind."""
    ours = {"streamrec_whole": "number", **{f"streamrec_{kind}": kind for kind in _READABLE}}
    signatures = _signatures(function, len(arguments))
    fitting = [each for each in signatures if all(own in ("", at) for own, at in zip(kinds, each.arguments))]
    results = {ours[function]} if function in ours else {each.result for each in fitting or signatures}
    for kind in ("number", "time", "flag", "interval"):
        if results == {kind}:
            return Holding(kind, typed=True)
    return Holding()


def _signatures(function: str, arguments: int) -> list[Signature]:
    return [each for each in _functions().get(function, ()) if len(each.arguments) == arguments]


@cache
def _functions() -> dict[str, set[Signature]]:
    """DuckDB's functions, less its macros, whose types are not declared."""
    listing = """select function_name, parameter_types, return_type from duckdb_functions()
        where function_type in ('scalar', 'aggregate', 'window')"""
    kind_of = cache(kind_of_type)
    functions: dict[str, set[Signature]] = {}
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, parameters, result in connection.sql(listing).fetchall():
            functions.setdefault(name, set()).add(Signature(tuple(map(kind_of, parameters)), kind_of(result)))
    return functions


def _arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call["arguments"]]


def _branches(node: Node) -> list[Node]:
    """The values among which a CASE or COALESCE chooses."""
    if node["type"] == "CASE_EXPR":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    return node["children"] if node["type"] == "OPERATOR_COALESCE" else []


def _expression(sql: str, **parts: Node) -> Node:
    """The tree of an expression, with copies of `parts` in the place of the columns of those names."""
    tree = parse(f"select {sql}")["select_list"][0]
    for node in list(nodes_of(tree)):
        if field_name(node) in parts:
            _replace(node, copy.deepcopy(parts[field_name(node)]))
    return tree


def _replace(node: Node, other: Node) -> None:
    """Put another expression in the place of one, under its alias."""
    alias = node["alias"]
    node.clear()
    node.update(other, alias=alias)


def _rename(call: Node, function: str) -> None:
    call["function_name"] = function
    if "qualified_name" in call:
        call["qualified_name"]["path"][-1] = function
