"""A query over files as DuckDB's parser sees it, and the tables that it names.

A syntax tree is the JSON of DuckDB's `json_serialize_sql`.
"""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

Node = dict[str, Any]

_READER = re.compile(r"read_\w+|parquet_scan")
_FILE = re.compile(r"\.[a-z]\w*$|[/*]", re.I)


class Mention(NamedTuple):
    """A place in a query where a table stands."""

    start: int  # in the query's bytes
    files: tuple[str, ...] = ()  # as written
    table: str = ""  # a plain name, where no files are given
    reader: str = ""  # the function that is called on the files, such as read_csv
    options: tuple[tuple[str, str], ...] = ()  # its further arguments: each one's name, and its value in SQL


def parse(query: str) -> Node:
    """The syntax tree of one SELECT, which the caller may change. Any other text is a `ValueError`."""
    parsed = json.loads(_call_duckdb("json_serialize_sql", query))
    if parsed["error"] and parsed["error_type"] == "parser":
        raise ValueError(f"{parsed['error_message']}.")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise ValueError("it must be one SELECT statement, in which a PIVOT lists its values with IN.")
    return parsed["statements"][0]["node"]


def unparse(tree: Node) -> str:
    """The SQL of a syntax tree."""
    statements = {"error": False, "statements": [{"node": tree, "named_param_map": []}]}
    return _call_duckdb("json_deserialize_sql", json.dumps(statements))


@lru_cache(maxsize=256)  # a watcher asks at every poll
def _call_duckdb(function: str, text: str) -> str:
    import duckdb  # it takes time to load, and most settings have no query

    with duckdb.connect(config={"threads": 1}) as connection:
        return connection.execute(f"select {function}(?)", [text]).fetchall()[0][0]


def nodes_of(tree: Any) -> Iterator[Node]:
    """Every node of a syntax tree, each after those within it."""
    if isinstance(tree, dict | list):
        for part in list(tree.values() if isinstance(tree, dict) else tree):
            yield from nodes_of(part)
    if isinstance(tree, dict):
        yield tree


def column_names(tree: Node) -> set[str]:
    """The names by which a query refers to columns and their fields."""
    names: set[str] = set()
    for node in nodes_of(tree):
        for key in ("column_names", "using_columns", "exclude_list", "groups"):
            names.update(node.get(key, ()))
        names.update(entry["key"] for entry in node.get("replace_list", ()))
        if field := field_name(node):
            names.add(field)
    return names


def field_name(node: Node) -> str:
    """The column or the field of a record that an expression is, if it is one."""
    if node.get("class") == "COLUMN_REF":
        return node["column_names"][-1]
    if node.get("type") in ("STRUCT_EXTRACT", "ARRAY_EXTRACT"):
        return string_of(node["children"][-1]) or ""
    return ""


def string_of(node: Node) -> str | None:
    """The text of a constant in quotes."""
    literal = node.get("literal", {})
    return literal["text"] if literal.get("kind") == "STRING" else None


def mentions(query: str) -> list[Mention]:
    """Where a query names files, or tables that it does not define itself.

    >>> [each.files for each in mentions("select 'x.csv' from 'a.csv' join read_csv(['b', 'c']) using (k)")]
    [('a.csv',), ('b', 'c')]
    """
    return sorted(mention for mention, _ in mentions_in(parse(query), query))


def named_files(query: str) -> list[str]:
    """The files that a query names. None if it is wrong, which is reported when it is run."""
    with suppress(ValueError):
        return [file for mention in mentions(query) for file in mention.files]
    return []


def mentions_in(tree: Any, query: str, defined: Collection[str] = ()) -> Iterator[tuple[Mention, Node]]:
    """The mentions in a query's tree, each with its node. `defined` are the names of the tables of WITH."""
    if isinstance(tree, list):
        for part in tree:
            yield from mentions_in(part, query, defined)
    if not isinstance(tree, dict):
        return
    if tree.get("type") == "RECURSIVE_CTE_NODE":
        defined = {*defined, tree["cte_name"].lower()}
    for entry in tree.get("cte_map", {}).get("map", ()):
        yield from mentions_in(entry["value"], query, defined)
        defined = {*defined, entry["key"].lower()}
    if tree.get("type") == "BASE_TABLE":
        name, start = ".".join(tree["qualified_name"]["path"]), tree["query_location"]
        if _FILE.search(name) or query.encode()[start : start + 1] == b"'":
            yield Mention(start, files=(name,)), tree
        elif name.lower() not in defined:
            yield Mention(start, table=name.lower()), tree
    elif tree.get("type") == "TABLE_FUNCTION" and _READER.fullmatch(
        tree["function"]["function_name"].lower()
    ):
        yield _reader_call(tree), tree
    else:
        yield from mentions_in([part for key, part in tree.items() if key != "cte_map"], query, defined)


def located(name: str, folder: str, paths: tuple[str, ...] = ()) -> str:
    """A file's whole path. A name starts at `folder`, or else at a folder among `paths` that has it."""
    if "://" in name:
        return name
    options = [os.path.normpath(os.path.join(start, os.path.expanduser(name))) for start in (folder, *paths)]
    options += [path for path in paths if os.path.basename(path) == name]
    return next(filter(os.path.exists, options), options[0])


def _reader_call(table: Node) -> Mention:
    reader, arguments = table["function"]["function_name"].lower(), table["function"]["arguments"]
    listed = arguments[:1]
    if listed and listed[0]["expression"].get("function_name") == "list_value":
        listed = listed[0]["expression"]["arguments"]
    paths = [argument["expression"] for argument in listed]
    files = tuple(string_of(path) or ".".join(path.get("column_names", ())) for path in paths)
    if not (files and all(files)):
        raise ValueError(f"{reader} needs its files in quotes, as in {reader}('orders.csv').")
    return Mention(table["query_location"], files, "", reader, tuple(map(_option, arguments[1:])))


def _option(argument: Node) -> tuple[str, str]:
    """The name and the value of an argument that is written `name = value` or `name := value`."""
    name, value = argument.get("name", ""), argument["expression"]
    if not name and value["type"] == "COMPARE_EQUAL":
        name, value = field_name(value["left"]), value["right"]
    if not name:
        raise ValueError("a reader's options need their names, as in read_csv('orders.csv', delim = ';').")
    select = parse("select 1") | {"select_list": [value | {"alias": ""}]}
    return name.lower(), unparse(select).removeprefix("SELECT ")
