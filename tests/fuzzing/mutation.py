"""Inputs that are nearly right: valid examples, spoiled by a few random edits."""

import datetime
import decimal
import math

_SIGNS = [*"\"',;|\t\n\r\0 .-+:/()[]{}\\%$€=_*#<>eE019", "\r\n", '""', "00", "99999999999999999999", "\x1f"]
_UNUSUAL = [
    *"\ufeff\xa0\u2028\x85\x0c²½٣１ßİﷺ\u0301😀",
    "1e999",
    "nan",
    "-inf",
    "null",
    "\\ud800",
    "[[",
    '{"a":',
]
_NOT_TEXT = [b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"PAR1"]
_TOKENS = [*_SIGNS, *_UNUSUAL]
_REPEATS = [2, 3, 10, 100, 5_000, 60_000]  # the long runs show work that grows with the square of a length
_LONGEST = 300_000

_SCALARS = [
    *(None, True, 0, -1, 2**63, 10**400, 0.5, 1e308, math.inf, math.nan, "", "\ud800", b"\xff"),
    *(datetime.date.min, datetime.datetime.max, datetime.time(1), datetime.timedelta(1), 1j),
    *map(decimal.Decimal, ("1.5", "NaN", "sNaN", "1e999999")),
]


def spoiled(draw, example):
    """A text or some bytes after up to four edits."""
    tokens = _TOKENS if isinstance(example, str) else [*map(str.encode, _TOKENS), *_NOT_TEXT]
    for _ in range(draw.choice([0, 1, 1, 1, 2, 2, 4])):
        start = draw.choice([0, len(example), *[draw.randint(0, len(example))] * 6])
        end = start + draw.choice([0, 1, 1, 2, 8, len(example) // 3])
        part, token = example[start:end], draw.choice(tokens)
        edits = [token, token, token + part, part[:0], part[::-1], part * 2]
        repeated = draw.choice([part, token]) or token
        edits.append(repeated * min(draw.choice(_REPEATS), _LONGEST // len(repeated)))
        rest = example[:0] if draw.random() < 0.05 else example[end:]
        example = example[:start] + draw.choice(edits) + rest
    return example


def spoiled_cells(draw, examples):
    """A short column, of one spelling or of several."""
    chosen = draw.sample(examples, draw.choice([1, 1, 3]))
    return [spoiled(draw, draw.choice(chosen)) for _ in range(draw.choice([1, 1, 4]))]


def any_value(draw, words, depth=3):
    """What a program might pass: scalars of many types, and lists and dicts of them."""
    shape = draw.choice(["scalar", "word", "word", *(["list", "dict", "dict"] if depth else [])])
    if shape == "scalar":
        return draw.choice(_SCALARS)
    if shape == "word":
        return spoiled(draw, draw.choice(words))
    parts = [any_value(draw, words, depth - 1) for _ in range(draw.randint(0, 3))]
    if shape == "list":
        return draw.choice([list, list, tuple])(parts)
    return {draw.choice(words): part for part in parts}
