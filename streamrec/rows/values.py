"""Cells as text, numbers, flags and lists. A value comes out the same whichever format held it."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import text_buffers
from streamrec.records import TEXTS
from streamrec.rows.numbers import spelled_number

_PADDING = " \t\r\n\0\xa0\u3000\ufeff"
_VISIBLE = bytes(range(ord("!"), ord("~") + 1))  # a text that starts and ends with these has no padding
# What exports write for an empty cell. A user or an item may really go by any but the first two.
NO_VALUE = ("\\N", "(not set)")
NULLS = (*NO_VALUE, "NULL", "null", "None", "NaN", "nan", "NA", "N/A", "n/a", "<NA>", "#N/A")
_NO_NUMBER = ("inf", "-inf", "#div/0!", "#value!", "#ref!")
_MISSING = {text.lower() for text in ("", *NULLS, *_NO_NUMBER)} - {"na", "none"}
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "x", "ja", "wahr", "oui", "vrai", "sí", "si"], True),
    **dict.fromkeys(["false", "f", "no", "n", "off", "nein", "falsch", "non", "faux", "falso"], False),
    **dict.fromkeys(["instock", "available", "active", "preorder", "backorder"], True),
    **dict.fromkeys(["outofstock", "unavailable", "inactive", "soldout", "discontinued"], False),
}
_FLOATED = re.compile(r"^(0|-?[1-9][0-9]*)\.0+$")  # a whole number that a tool has taken for a float
# The same in a file with decimal commas. Three zeros would be thousands.
_FLOATED_WITH_COMMA = r"^(0|-?[1-9][0-9]*),00?$"
_DECIMAL = re.compile(r"[1-9]\d{0,9}\.\d+", re.ASCII)


def id_text(value: Any) -> str:
    """A value as text. 42, 42.0, "42" and "42.0" are one id; a missing value is the empty text.

    >>> id_text(42.0), id_text("42.0"), id_text(" 007 "), id_text("1.10"), id_text(None)
    ('42', '42', '007', '1.10', '')
    """
    if isinstance(value, str):
        text = value if value.isascii() else value.encode(errors="backslashreplace").decode()
        text = text.strip(_PADDING)
        return text.partition(".")[0] if "." in text and _FLOATED.match(text) else text
    if value is None or (isinstance(value, Decimal) and value.is_nan()):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        if math.isfinite(value) and value == int(value):
            return str(int(value))
        return "" if math.isnan(value) else repr(float(str(value)))
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode().strip(_PADDING)
        return value.hex()
    if isinstance(value, list | tuple | np.ndarray | set | frozenset):
        parts = [id_text(part) for part in value]
        return json.dumps(sorted(parts) if isinstance(value, set | frozenset) else parts, ensure_ascii=False)
    if type(value) is int and value.bit_length() > 64:
        return str(Decimal(value))  # `str` refuses an integer of thousands of digits
    return value.isoformat() if isinstance(value, date | time) else str(value)


def attribute_text(value: Any) -> str:
    """An attribute's value as a profile spells it: one spelling for each number and each boolean.

    >>> attribute_text("3.50"), attribute_text("1.234,50 €"), attribute_text("TRUE"), attribute_text("007")
    ('3.5', '1234.5', 'true', '007')
    """
    if isinstance(value, str) and _DECIMAL.fullmatch(value):  # by far the commonest among many values
        return id_text(float(value))
    text = unicodedata.normalize("NFC", id_text(value)).replace("\xa0", " ")
    if (lower := text.lower()) in _MISSING:
        return ""
    if lower in ("true", "false"):
        return lower
    if text.isalnum() or (number := spelled_number(text)) is None:
        return text
    return id_text(number)


def list_values(text: str) -> list[str]:
    """The parts of a list that is written as in JSON or Python, or joined by `|`."""
    if text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return [part for part in map(id_text, parse(text)) if part]
    return [part for part in map(str.strip, text.split("|")) if part]


def attribute_values(text: str) -> list[str]:
    """The distinct values in an attribute's cell: none, one, or those of a list."""
    parts = list_values(text) if "|" in text or text.startswith("[") else [text]
    return [value for value in dict.fromkeys(map(attribute_text, parts)) if value]


def as_texts(column: pa.Array) -> pa.Array:
    """`id_text` of each cell, with null for the empty text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_texts(column.dictionary).take(column.indices)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    if pa.types.is_floating(kind):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64()).cast(pa.string())
        column = column.cast(pa.string()).cast(pa.float64())  # a float32's 1.1 stays 1.1
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        texts = column if kind == pa.string() else column.cast(pa.string())
        bounds, data = text_buffers(texts)
        edges = _bytes_at(data, bounds[:-1]) + _bytes_at(data, bounds[1:] - 1)
        if edges.translate(None, _VISIBLE):  # trimming copies the texts
            texts = pc.utf8_trim(texts, _PADDING)
        elif (bounds[:-1] < bounds[1:]).all():
            return texts
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        texts = pa.array(map(id_text, column.to_pylist()), pa.string())
    else:
        try:
            texts = by_distinct(column, id_text, pa.string())
        except (OverflowError, ValueError):  # Python cannot hold every time that Arrow can
            texts = column.cast(pa.string())
    filled = lengths(texts) > 0
    return texts if filled.all() else pc.if_else(pa.array(filled), texts, None)


def plain_ids(texts: pa.Array) -> pa.Array:
    """The texts, with whole numbers such as 42.0 and 42,0 as 42."""
    content = text_buffers(texts)[1].tobytes()
    if b"." in content:
        texts = pc.replace_substring_regex(texts, _FLOATED.pattern, r"\1")
    if b"," in content:
        texts = pc.replace_substring_regex(texts, _FLOATED_WITH_COMMA, r"\1")
    return texts


def without(texts: pa.Array, marks: Sequence[str]) -> pa.Array:
    """The texts, with null for those that are among the `marks`."""
    if not marks:
        return texts
    bounds, data = text_buffers(texts)
    initials = _bytes_at(data, bounds[:-1])
    if len(initials.translate(None, _initials(tuple(marks)))) == len(initials):
        return texts
    return pc.if_else(pc.is_in(texts, pa.array(marks)), None, texts)


@lru_cache(maxsize=64)
def _initials(marks: tuple[str, ...]) -> bytes:
    return b"".join(mark.encode()[:1] for mark in marks)


def as_numbers(column: pa.Array) -> pa.Array:
    """Each cell as a float64: null where it is empty, and NaN where it is no number."""
    if pa.types.is_timestamp(column.type):
        column = column.view(pa.int64())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = as_texts(column)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64(), safe=False)
    return by_distinct(column, _number, pa.float64())


def as_flags(column: pa.Array) -> pa.Array:
    """Each cell as 1 for true or 0 for false: null where it is empty, and NaN where it is neither."""
    return by_distinct(as_texts(column), _flag, pa.float64())


def as_lists(column: pa.Array) -> pa.Array:
    """Each cell as a list of ids, or null."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        texts = as_texts(column)
        if pc.any(pc.starts_with(texts, "[")).as_py():
            column = by_distinct(texts, list_values, TEXTS)
        else:
            column = pc.split_pattern(texts, "|")
    parts = plain_ids(as_texts(column.flatten()))
    return lists_of(parts.drop_null(), owners_of(column)[present(parts)], len(column))


def owners_of(lists: pa.Array) -> np.ndarray:
    """For each part in `lists.flatten()`, the row of its list."""
    return np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())


def lists_of(parts: pa.Array, rows: np.ndarray, count: int) -> pa.Array:
    """`count` lists, given the row of each part in rising order. An empty list is null."""
    sizes = np.bincount(rows, minlength=count)
    bounds = np.append(0, sizes.cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(bounds, parts, mask=pa.array(sizes == 0))


def by_distinct(column: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Convert each cell that is not null, at the cost of one call for each distinct value."""
    encoded = column.dictionary_encode()
    return pa.array([convert(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def lengths(texts: pa.Array) -> np.ndarray:
    """The bytes in each text; 0 for a null."""
    bounds = text_buffers(texts)[0]
    sizes = bounds[1:] - bounds[:-1]
    return np.where(present(texts), sizes, 0) if texts.null_count else sizes


def present(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Whether each cell is not null."""
    if not column.null_count:
        return np.ones(len(column), bool)
    return column.is_valid().to_numpy(zero_copy_only=False)


def _bytes_at(data: np.ndarray, places: np.ndarray) -> bytes:
    """Some bytes of texts that lie end to end. At an empty text, that is a neighbour's."""
    return data.take(places, mode="clip").tobytes() if len(data) else b""


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    if text in NULLS:
        return None
    number = spelled_number(text, accounting=True)
    return math.nan if number is None else float(number)


def _flag(text: str) -> float | None:
    if text.lower() in _MISSING:
        return None
    if (word := re.sub("[ _-]", "", text.lower())) in _FLAGS:
        return float(_FLAGS[word])
    number = _number(text)  # such as a count of the stock
    return number if number is None or math.isnan(number) else float(number > 0)
