"""JSON events in one shape, so that DuckDB can give each key one type.

One odd event must not decide that type, or stop the query. So each key is spelled one way, and holds what it
holds in most events: a plain value, a list or an object.
"""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from streamrec.conditions import HALF_CHARACTER

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_SHAPES: dict[type, str] = {list: "a list", dict: "an object", str: "a plain value"}


class MisshapenError(Exception):
    """An event has a key that the query uses, in another shape than most events have it."""


def encoded(event: Any) -> bytes:
    """A line of JSON. Half of a character, as where an emoji was cut, is spelled out as it is elsewhere."""
    text = _ENCODER.encode(event)
    try:
        return text.encode() + b"\n"
    except UnicodeEncodeError:
        return HALF_CHARACTER.sub(lambda half: rf"\\u{ord(half[0]):04x}", text).encode() + b"\n"


class KeyShape:
    """What the events hold at one place: at their top, under a key, or in a list."""

    def __init__(self) -> None:
        self._lists = self._objects = self._plain = 0
        self._spellings: dict[str, KeyShape] = {}  # spellings that differ only in case share their shape
        self._keys: dict[str, KeyShape] = {}  # by the key in lower case
        self._uses = Counter[str]()  # of this key's own spellings
        self._elements: KeyShape | None = None

    def count(self, value: Any) -> None:
        """Take note of a value at this place."""
        if type(value) is dict:
            self._objects += 1
            for key, inner in value.items():
                shape = self._spellings.get(key) or self._add_key(key)
                shape._uses[key] += 1
                shape.count(inner)
        elif type(value) is list:
            self._lists += 1
            self._elements = self._elements or KeyShape()
            for element in value:
                self._elements.count(element)
        elif value is not None:
            self._plain += 1

    def _add_key(self, key: str) -> "KeyShape":
        written = key.encode(errors="backslashreplace").decode()  # as `encoded` does
        self._spellings[key] = self._keys.setdefault(written.lower(), KeyShape())
        return self._spellings[key]

    @property
    def is_uniform(self) -> bool:
        """Whether all values agree, here and below, so that none needs `conformed`."""
        shapes = sum(map(bool, (self._lists, self._objects, self._plain)))
        inner = [*self._keys.values(), *filter(None, [self._elements])]
        keys_agree = len(self._spellings) == len(self._keys) and all(map(_is_name, self._keys))
        return shapes <= 1 and keys_agree and all(shape.is_uniform for shape in inner)

    def conformed(self, value: Any, used: Collection[str], nested: Collection[str], key: str = "") -> Any:
        """A value that was counted, in the usual shape. What cannot have it is null, unless it is `used`.

        `used` are the keys that the query names, and `nested` those that it looks into, in lower case.
        """
        if value is None:
            return None
        usual = self._usual(key.lower() in nested)
        if usual is str:
            return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        if usual is dict and isinstance(value, dict):
            fields: dict[str, Any] = {}
            for spelling, inner in value.items():
                shape = self._keys[spelling.lower()]
                name = max(shape._uses, key=shape._uses.__getitem__)
                if _is_name(name) and (spelling == name or name not in value):
                    fields[name] = shape.conformed(inner, used, nested, name)
            return fields
        if usual is list and isinstance(value, list) and self._elements:
            return [self._elements.conformed(element, used, nested, key) for element in value]
        if value and key.lower() in used:
            raise MisshapenError(f"{key!r} is not {_SHAPES[usual]}, as it is in other rows")
        return None

    def _usual(self, is_nested: bool) -> type:
        counts = {list: self._lists, dict: self._objects, str: self._plain}
        if is_nested and (self._lists or self._objects):
            del counts[str]
        return max(counts, key=counts.__getitem__)


def _is_name(key: str) -> bool:
    """Whether DuckDB can name a field so."""
    return bool(key) and "\0" not in key
