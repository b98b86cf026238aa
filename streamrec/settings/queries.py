"""The tables that a query over files names. The query is only cut into words here; DuckDB parses it."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(
    r"""--[^\n]*|/\*.*?\*/|(?P<word>'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+(?:\.(?:csv|tsv|jsonl?|parquet)\b)?|\S)""",
    re.S,
)
_OPENERS = {"from", "join", "pivot", "unpivot"}
_CLOSERS = {"select", "where", "group", "having", "qualify", "window", "order", "limit", "into"}
_READER = re.compile(r"read_\w+|parquet_scan")
_FILE = re.compile(r"\.[a-z]\w*$|[/*]", re.I)


class Mention(NamedTuple):
    """A place in a query where a table stands."""

    start: int
    stop: int
    files: tuple[str, ...] = ()  # as written
    table: str = ""  # a plain name, where no files are given
    reader: str = ""  # the function that is called on the files, such as read_csv
    options: str = ""  # its further arguments, with the comma before them


def words_of(query: str) -> set[str]:
    """The words of a query that may be names of columns."""
    return {_unquoted(word[0]) for word in _words(query) if word[0][0] != "'"}


def mentions(query: str) -> list[Mention]:
    """Where a query names files, or tables that it does not define itself.

    >>> [each.files for each in mentions("select 'x.csv' from 'a.csv' join read_csv(['b', 'c']) using (k)")]
    [('a.csv',), ('b', 'c')]
    """
    words = _words(query)
    texts = ["", "", *(word[0].lower() for word in words), "", "", ""]
    defined = {
        _unquoted(texts[at])
        for at in range(len(texts) - 2)
        if texts[at + 1] == "as" and texts[at + 2] in ("(", "materialized")
    }
    found: list[Mention] = []
    listing = [False]  # for each open bracket, whether its tables are being listed
    for at, word in enumerate(words):
        earlier, before, text, after = texts[at : at + 4]
        if listing[-1] and (before in _OPENERS or before == ",") and earlier != "distinct":
            name = _unquoted(word[0])
            if after == "(" and _READER.fullmatch(text):
                found += _call(query, words[at:])
            elif _FILE.search(name) or (text[0] == "'" and len(listing) == 1):
                found.append(Mention(*word.span(), files=(name,)))
            elif after not in ("(", ".") and text[0] not in "'(" and name.lower() not in defined:
                found.append(Mention(*word.span(), table=name.lower()))
        if text in ("(", "[", "{"):
            listing.append(False)
        elif text in (")", "]", "}") and len(listing) > 1:
            listing.pop()
        elif (text in _OPENERS and before != "distinct") or text in _CLOSERS:
            listing[-1] = text in _OPENERS
    return found


def located(name: str, folder: str, paths: tuple[str, ...] = ()) -> str:
    """A file's whole path. A name starts at `folder`, or else at a folder among `paths` that has it."""
    if "://" in name:
        return name
    options = [os.path.normpath(os.path.join(start, os.path.expanduser(name))) for start in (folder, *paths)]
    options += [path for path in paths if os.path.basename(path) == name]
    return next(filter(os.path.exists, options), options[0])


def _call(query: str, words: list[re.Match[str]]) -> Iterator[Mention]:
    """The call with which the words start."""
    depth, comma = 0, None
    files: list[str] = []
    for word in words[1:]:
        depth += (word[0] in "([{") - (word[0] in ")]}")
        if not depth:
            options = query[comma : word.start()] if comma else ""
            yield Mention(words[0].start(), word.end(), tuple(files), "", words[0][0].lower(), options)
            return
        if comma is None and word[0] == "," and depth == 1:
            comma = word.start()
        elif comma is None and word[0][0] in "'\"":
            files.append(_unquoted(word[0]))
        elif comma is None and word[0] not in "([,]":
            raise ValueError(f"{words[0][0]} needs its files in quotes, as in {words[0][0]}('orders.csv').")


def _words(query: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(query) if word["word"]]


def _unquoted(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if word[:1] in ("'", '"') else word
