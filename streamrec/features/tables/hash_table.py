"""Exact tables in an arena, by open addressing. An entry's first word is its number plus one, or 0."""

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, Tables, allocate
from streamrec.jit.compiler import inline, noinline
from streamrec.jit.intrinsics import prefetch

_SMALL = 96  # entries. Small tables are many, so they are kept full; large ones sparse, so searches are short


@inline
def home(start: int, slots: int, width: int, number: int) -> int:
    """The word where the search for a number's entry begins."""
    return start + (((number * 0x9E3779B1) & 0xFFFFFFFF) * slots >> 32) * width


@inline
def fetch(tables: Tables, table: int, width: int, number: int) -> None:
    """Start loading the place where a number's entry would be."""
    start, length = tables.heads[table, START], tables.heads[table, LENGTH]
    prefetch(tables.words, home(start, length // width, width, number))


@inline
def probe(words: np.ndarray, start: int, length: int, width: int, number: int) -> int:
    """The first word of a number's entry, or of the free slot where it belongs. The table is not empty."""
    at = home(start, length // width, width, number)
    while words[at] != number + 1 and words[at] != 0:
        at += width
        if at == start + length:
            at = start
    return at


@inline
def find(tables: Tables, table: int, width: int, number: int) -> int:
    """The first word of a number's entry, or -1."""
    if tables.heads[table, SIZE] == 0:
        return -1
    at = probe(tables.words, tables.heads[table, START], tables.heads[table, LENGTH], width, number)
    return at if tables.words[at] else -1


@inline
def entry(tables: Tables, table: int, width: int, number: int) -> int:
    """The first word of a number's entry, which is all zeros if it is new. The table has room for it."""
    at = probe(tables.words, tables.heads[table, START], tables.heads[table, LENGTH], width, number)
    tables.heads[table, SIZE] += tables.words[at] == 0
    tables.words[at] = number + 1
    return at


@inline
def slots_of(tables: Tables, table: int, width: int) -> range:
    """The first word of each slot, free ones too."""
    return range(tables.heads[table, START], tables.heads[table, START] + tables.heads[table, LENGTH], width)


@noinline
def resize(tables: Tables, table: int, width: int, entries: int) -> bool:
    """Move a table's entries to a new one with room for `entries`. False if the arena is full."""
    words, length = tables.words, (entries * 3 // 2 + 2 if entries <= _SMALL else entries * 5 // 2) * width
    start = allocate(tables, length)
    if start < 0:
        return False
    for old in slots_of(tables, table, width):
        if words[old] > 0:
            new = probe(words, start, length, width, words[old] - 1)
            for word in range(width):
                words[new + word] = words[old + word]
    tables.heads[table, START], tables.heads[table, LENGTH] = start, length
    return True


@inline
def has_room(tables: Tables, table: int, width: int, more: int) -> bool:
    entries = tables.heads[table, SIZE] + more
    return 6 * entries * width <= (5 if entries <= _SMALL else 4) * tables.heads[table, LENGTH]


@noinline
def grow(tables: Tables, table: int, width: int, more: int) -> bool:
    """Have room for `more` entries. False if the arena is full."""
    entries = tables.heads[table, SIZE] + more
    return has_room(tables, table, width, more) or resize(tables, table, width, entries)


@inline
def remove(tables: Tables, table: int, width: int, at: int) -> None:
    """Free an entry, and move up those that had to pass it."""
    words, start, length = tables.words, tables.heads[table, START], tables.heads[table, LENGTH]
    tables.heads[table, SIZE] -= 1
    later = at
    while True:
        for word in range(width):
            words[at + word] = 0
        while True:
            later = start + (later - start + width) % length
            if not words[later]:
                return
            if probe(words, start, length, width, words[later] - 1) == at:
                break
        for word in range(width):
            words[at + word] = words[later + word]
        at = later
