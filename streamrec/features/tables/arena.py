"""Many small tables that grow, held in one array of 32-bit words so that a kernel can reach them all.

A table that grows moves to the end of the array, and leaves a gap. A kernel cannot enlarge the array. When it
finds no room it returns, and its caller runs it again after `Arena.reserve`, which also closes the gaps.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.alignment import aligned
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.structs import Struct

# The columns of `Tables.heads`: a table's first word, its words, and the entries in use.
START, LENGTH, SIZE = range(HEAD_COLUMNS := 3)
USED, WANTED = range(2)  # places in `Tables.space`
# An arena that is full gets a quarter more words than it needs, or up to so many if that is more. Each time
# costs a pass over its tables, and all that it has is soon written to.
_SPARE = 1 << 18
_RESERVED = 3  # times its words, in addresses. They take no memory until they are used, and save a copy


class Tables(Struct):
    words: np.ndarray  # int32
    heads: np.ndarray  # int64 (tables, 3)
    space: np.ndarray  # int64: the words handed out, and the length of the last refused request


@inline
def can_allocate(tables: Tables, length: int) -> bool:
    """Whether there is room for `length` more words. If not, the next `Arena.reserve` makes it."""
    if tables.space[USED] + length > len(tables.words):
        tables.space[WANTED] = length
        return False
    return True


@inline
def allocate(tables: Tables, length: int) -> int:
    """The start of `length` zeroed words, or -1 if the arena is full."""
    if not can_allocate(tables, length):
        return -1
    start = tables.space[USED]
    for word in range(start, start + length):
        tables.words[word] = 0
    tables.space[USED] += length
    return start


@no_alloc_kernel
def _copy_runs(
    source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, target: np.ndarray, at: int
) -> None:
    """Lay the runs end to end from `at`. Within one array this is safe when they are in ascending order."""
    for run in range(len(starts)):
        start = starts[run]
        for word in range(lengths[run]):  # with unsigned indexes, this loop becomes vector code
            target[np.uint64(at + word)] = source[np.uint64(start + word)]
        at += lengths[run]


@no_alloc_kernel
def _append_entries(tables: Tables, numbers: np.ndarray, entries: np.ndarray, first: int) -> int:
    """Add each entry from `first` on to the end of its table. Returns where it stopped for lack of room."""
    words, heads, width = tables.words, tables.heads, entries.shape[1]
    for row in range(first, len(numbers)):
        table = numbers[row]
        used = heads[table, SIZE] * width
        if used + width > heads[table, LENGTH]:
            length = (heads[table, SIZE] * 5 // 4 + 2) * width
            start = allocate(tables, length)
            if start < 0:
                return row
            for word in range(used):
                words[start + word] = words[heads[table, START] + word]
            heads[table, START] = start
            heads[table, LENGTH] = length
        for word in range(width):
            words[heads[table, START] + used + word] = entries[row, word]
        heads[table, SIZE] += 1
    return len(numbers)


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths, dtype=np.int64) - lengths


def lengths_key(name: str) -> str:
    """The key of the tables' lengths in what `Arena.state` gives for a name."""
    return f"{name}_lengths"


class Arena:
    """Grows and stores the arrays that kernels read as `Tables`."""

    def __init__(self) -> None:
        self._reserved = np.zeros(1024, np.int32)  # `tables.words` are the first of these
        self.tables = Tables(self._reserved, np.zeros((4, 3), np.int64), np.zeros(2, np.int64))

    def extend(self, count: int) -> None:
        """Have at least `count` tables; new ones are empty."""
        if count > len(self.tables.heads):
            self.tables = self.tables._replace(heads=grown(self.tables.heads, count))

    def reserve(self, length: int = 0) -> None:
        """Make room for `length` more words, and for the request that `allocate` last refused."""
        space = self.tables.space
        length = max(length, int(space[WANTED]))
        space[WANTED] = 0
        if space[USED] + length <= len(self.tables.words):
            return
        self._close_gaps()
        self._enlarge(int(space[USED]) + length)

    def _close_gaps(self) -> None:
        """Move the tables together, if gaps take more than an eighth of the used words."""
        words, heads, space = self.tables
        live = np.flatnonzero(heads[:, LENGTH])
        if 8 * heads[live, LENGTH].sum() >= 7 * space[USED]:
            return
        live = live[np.argsort(heads[live, START])]
        lengths = heads[live, LENGTH]
        _copy_runs(words, heads[live, START], lengths, words, 0)
        heads[live, START] = _starts(lengths)
        space[USED] = lengths.sum()

    def _enlarge(self, needed: int) -> None:
        """Have at least so many words, and some to spare."""
        words, used = self.tables.words, self.tables.space[USED]
        roomy = needed + max(needed // 4, min(needed, _SPARE))
        if roomy <= len(words):
            return
        if roomy > len(self._reserved) or not np.may_share_memory(words, self._reserved):
            self._reserved = aligned(np.empty, (_RESERVED * roomy,), np.int32)
            self._reserved[:used] = words[:used]
        self.tables = self.tables._replace(words=self._reserved[:roomy])

    def read(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The length of each table, and their words end to end."""
        starts, lengths = self.tables.heads[numbers, START], self.tables.heads[numbers, LENGTH]
        words = np.empty(lengths.sum(), np.int32)
        _copy_runs(self.tables.words, starts, lengths, words, 0)
        return lengths, words

    def write(self, numbers: np.ndarray, lengths: np.ndarray, words: np.ndarray) -> None:
        """Replace distinct tables by runs of words, laid end to end."""
        self.reserve(len(words))
        used = self.tables.space[USED]
        self.tables.words[used : used + len(words)] = words
        self.tables.heads[numbers, START] = used + _starts(lengths)
        self.tables.heads[numbers, LENGTH] = lengths
        self.tables.space[USED] += len(words)

    def append(self, numbers: np.ndarray, entries: np.ndarray) -> None:
        """Add entries, each a row of words, to the ends of tables that are plain lists."""
        done = 0
        while (done := _append_entries(self.tables, numbers, entries, done)) < len(numbers):
            self.reserve()

    def state(self, name: str, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """The chosen tables as arrays whose keys start with `name`."""
        lengths, words = self.read(numbers)
        sizes = self.tables.heads[numbers, SIZE]
        return {
            lengths_key(name): lengths.astype(np.int32),
            f"{name}_sizes": sizes.astype(np.int32),
            name: words,
        }

    def restore(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Put back what `state` gave, in the place of all tables. The arena keeps the words as its own."""
        lengths, words = arrays[lengths_key(name)], arrays[name]
        self.extend(len(lengths))
        heads = self.tables.heads[: len(lengths)]
        heads[:, START] = _starts(lengths)
        heads[:, LENGTH] = lengths
        heads[:, SIZE] = arrays[f"{name}_sizes"]
        self.tables.space[USED] = len(words)
        if len(words):
            self.tables = self.tables._replace(words=words)
