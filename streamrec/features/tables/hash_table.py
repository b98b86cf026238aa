"""Hash tables in an arena, from a number to an entry of `width` words, by linear probing.

An entry's first word is its number plus one, and 0 marks a free slot. An entry is addressed by that first
word's index in `Tables.words`, which is called `at` throughout.
"""

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, Tables, allocate
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import prefetch

# Tables of up to this many entries are numerous, so they are kept nearly full, to save memory. Larger ones
# are kept sparser, so that searches stay short.
_SMALL = 96


@inline
def home(start: int, slots: int, width: int, number: int) -> int:
    """The word where the search for a number's entry begins."""
    fraction = (number * 0x9E3779B1) & 0xFFFFFFFF  # a multiplicative hash, in units of 2 ** -32
    return start + ((fraction * slots) >> 32) * width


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
    if tables.words[at] == 0:
        tables.words[at] = number + 1
        tables.heads[table, SIZE] += 1
    return at


@inline
def slots_of(tables: Tables, table: int, width: int) -> range:
    """The first word of each slot, free ones too."""
    return range(tables.heads[table, START], tables.heads[table, START] + tables.heads[table, LENGTH], width)


@no_alloc_kernel
def resize(tables: Tables, table: int, width: int, entries: int) -> bool:
    """Move a table's entries to a new one with room for `entries`. False if the arena is full."""
    words = tables.words
    slots = entries * 3 // 2 + 2 if entries <= _SMALL else entries * 5 // 2
    length = slots * width
    start = allocate(tables, length)
    if start < 0:
        return False
    for old in slots_of(tables, table, width):
        if words[old] > 0:
            new = probe(words, start, length, width, words[old] - 1)
            for word in range(width):
                words[new + word] = words[old + word]
    tables.heads[table, START] = start
    tables.heads[table, LENGTH] = length
    return True


@inline
def has_room(tables: Tables, table: int, width: int, more: int) -> bool:
    """Whether `more` entries would leave a small table at most 5/6 full, or a large one 4/6."""
    entries = tables.heads[table, SIZE] + more
    sixths = 5 if entries <= _SMALL else 4
    return 6 * entries * width <= sixths * tables.heads[table, LENGTH]


@no_alloc_kernel
def grow(tables: Tables, table: int, width: int, more: int) -> bool:
    """Have room for `more` entries. False if the arena is full."""
    entries = tables.heads[table, SIZE] + more
    return has_room(tables, table, width, more) or resize(tables, table, width, entries)
