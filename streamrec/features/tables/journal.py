"""Tables in an arena that list entries in the order of their coming. Each is an item, a time and a note."""

from streamrec.features.tables.arena import LENGTH, SIZE, START, Tables, allocate
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64

ITEM, SECOND, NOTE = range(3)
ENTRY_WORDS = 3
_EPOCH = 1_500_000_000  # the second 0, so that 32 bits span the years 1950 to 2085
_LAST_SECOND = (1 << 31) - 1


@inline
def second_of(time: int) -> int:
    """A time in microseconds since 1970, as an entry holds it."""
    return min(max(time // 1_000_000 - _EPOCH, -_LAST_SECOND), _LAST_SECOND)


@inline
def time_of(second: int) -> int:
    return (i64(second) + _EPOCH) * 1_000_000


@inline
def entries_of(tables: Tables, table: int) -> range:
    """The first word of each entry, the oldest first."""
    start = tables.heads[table, START]
    return range(start, start + ENTRY_WORDS * tables.heads[table, SIZE], ENTRY_WORDS)


@inline
def has_room(tables: Tables, table: int, more: int) -> bool:
    return ENTRY_WORDS * (tables.heads[table, SIZE] + more) <= tables.heads[table, LENGTH]


@no_alloc_kernel
def make_room(tables: Tables, table: int, more: int, kept: int) -> bool:
    """Have room for `more` entries. A table that must move for that keeps only its latest `kept`.

    Returns False if the arena is full, and has then changed nothing.
    """
    if has_room(tables, table, more):
        return True
    size = tables.heads[table, SIZE]
    kept = min(kept, size)
    length = ENTRY_WORDS * (kept + kept // 2 + more)
    start = allocate(tables, length)
    if start < 0:
        return False
    first = tables.heads[table, START] + ENTRY_WORDS * (size - kept)
    for word in range(ENTRY_WORDS * kept):
        tables.words[start + word] = tables.words[first + word]
    tables.heads[table, START] = start
    tables.heads[table, LENGTH] = length
    tables.heads[table, SIZE] = kept
    return True


@inline
def append(tables: Tables, table: int, item: int, second: int, note: int) -> None:
    """Add an entry to a table that has room for it."""
    at = tables.heads[table, START] + ENTRY_WORDS * tables.heads[table, SIZE]
    tables.words[at + ITEM] = item
    tables.words[at + SECOND] = second
    tables.words[at + NOTE] = note
    tables.heads[table, SIZE] += 1


@inline
def remove(tables: Tables, table: int, at: int) -> None:
    """Take out the entry that starts at the word `at`. The later ones move up."""
    tables.heads[table, SIZE] -= 1
    end = tables.heads[table, START] + ENTRY_WORDS * tables.heads[table, SIZE]
    for word in range(at, end):
        tables.words[word] = tables.words[word + ENTRY_WORDS]
    for word in range(end, end + ENTRY_WORDS):
        tables.words[word] = 0


@no_alloc_kernel
def move(source: Tables, source_table: int, target: Tables, target_table: int, kept: int) -> bool:
    """Empty one table into the end of another, of which `kept` entries stay. False if the arena is full."""
    if not make_room(target, target_table, source.heads[source_table, SIZE], kept):
        return False
    words = source.words
    for at in entries_of(source, source_table):
        append(target, target_table, words[at + ITEM], words[at + SECOND], words[at + NOTE])
    source.heads[source_table, LENGTH] = 0
    source.heads[source_table, SIZE] = 0
    return True
