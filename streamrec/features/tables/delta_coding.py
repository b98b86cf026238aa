"""Rows of words, and tables of such rows, in few bytes and without loss.

Most of a table's rows are nearly the same as an earlier one: the items of one basket differ only in their
keys. So a row is written as its differences from an earlier row, and each difference takes 0, 1, 2 or 4
bytes. As in group varint coding, one byte gives the lengths of the four numbers that follow it, so reading
them takes no branch.
"""

import numpy as np

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64

PADDING = 4  # the bytes that reading or writing may touch after the last number
MOST_BYTES_A_WORD = 8  # in a table of rows of one word
NO_COLUMN = -1

_GROUP = 4  # numbers
_SLOTS_A_BYTE = 8
_LENGTHS = np.array([0, 1, 2, 4], np.uint64)  # in bytes, by a number's two bits in its group's first byte
_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFFFF], np.int64)
_LOWEST_BIT = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)], np.int8)
_RECALLED_BITS = 9
RECALLED = 1 << _RECALLED_BITS  # the earlier rows among which a like one is looked for


@inline
def write_numbers(numbers: np.ndarray, count: int, data: np.ndarray, start: int) -> int:
    """Write the first `count` of some int32 from the byte `start` on. Returns where they end."""
    at = np.uint64(start)
    for first in range(0, count, _GROUP):
        codes_at, codes = at, 0
        at += np.uint64(1)
        for place in range(min(_GROUP, count - first)):
            number = i64(numbers[np.uint64(first + place)])
            zigzag = (number << 1) ^ (number >> 63)  # so that a small negative number is short too
            code = i64(zigzag > 0) + i64(zigzag > 0xFF) + i64(zigzag > 0xFFFF)
            for byte in range(4):
                data[at + np.uint64(byte)] = zigzag >> (8 * byte)
            at += _LENGTHS[np.uint64(code)]
            codes |= code << (2 * place)
        data[codes_at] = codes
    return i64(at)


@inline
def read_numbers(numbers: np.ndarray, count: int, data: np.ndarray, start: int) -> int:
    """The inverse of `write_numbers`. It fills `numbers` up to a whole group, with zeros."""
    at = np.uint64(start)
    for first in range(0, count, _GROUP):
        codes = i64(data[at])
        at += np.uint64(1)
        for place in range(_GROUP):
            code = np.uint64((codes >> (2 * place)) & 3)
            zigzag = 0
            for byte in range(4):
                zigzag |= i64(data[at + np.uint64(byte)]) << (8 * byte)
            zigzag &= _MASKS[code]
            numbers[np.uint64(first + place)] = (zigzag >> 1) ^ -(zigzag & 1)
            at += _LENGTHS[code]
    return i64(at)


def whole_groups(count: int) -> int:
    """The room that `read_numbers` needs for so many."""
    return count + -count % _GROUP


@inline
def _is_free(words: np.ndarray, row: int, width: int) -> bool:
    bits = 0
    for column in range(width):
        bits |= words[np.uint64(row + column)]
    return bits == 0


@no_alloc_kernel
def write_table(
    words: np.ndarray,
    table: tuple[int, int, int],
    echoes: np.ndarray,
    telling: tuple[int, int],
    scratch: tuple[np.ndarray, np.ndarray],
    data: np.ndarray,
    at: int,
) -> int:
    """Write a table, given as (start, length, width), from the byte `at` on. Returns where it ends.

    Rows of zeros are left out: a byte before each eight rows says which of them follow. A row is set against
    the latest one that has the same two `telling` columns, or else against the one before it. `echoes` has,
    for each column, an earlier one that mostly differs by as much, or NO_COLUMN.

    `scratch` is room for a row's numbers, and for the first words of RECALLED rows. Those start as -1, and
    may then be left from tables that lie earlier among the words.
    """
    start, length, width = table
    numbers, recalled = scratch
    previous = flags_at = 0  # a slot, counted from 1
    for slot in range(1, length // width + 1):
        flag = (slot - 1) % _SLOTS_A_BYTE
        if flag == 0:
            flags_at = at
            data[flags_at] = 0
            at += 1
        row = start + (slot - 1) * width
        if _is_free(words, row, width):
            continue
        data[flags_at] |= 1 << flag
        like = previous
        if width > telling[1]:
            signature = (words[row + telling[0]] * 31 + words[row + telling[1]]) * 0x9E3779B1
            place = (signature & 0xFFFFFFFF) >> (32 - _RECALLED_BITS)
            other = recalled[place]
            if other >= start and words[other + telling[0]] == words[row + telling[0]]:
                like = (other - start) // width + 1
            recalled[place] = row
        for column in range(width):
            earlier = words[np.uint64(start + (like - 1) * width + column)] if like else 0
            numbers[column] = words[np.uint64(row + column)] - earlier
        for column in range(width - 1, 0, -1):
            if echoes[column] != NO_COLUMN:
                numbers[column] -= numbers[echoes[column]]
        numbers[width] = previous - like
        at = write_numbers(numbers, width + 1, data, at)
        previous = slot
    return at


@no_alloc_kernel
def read_table(
    words: np.ndarray,
    table: tuple[int, int, int],
    echoes: np.ndarray,
    numbers: np.ndarray,
    data: np.ndarray,
    at: int,
) -> int:
    """The inverse of `write_table`, into words that are zero."""
    start, length, width = table
    previous = 0
    for first in range(1, length // width + 1, _SLOTS_A_BYTE):
        flags = i64(data[at])
        at += 1
        while flags:
            slot = first + _LOWEST_BIT[flags]
            flags &= flags - 1
            at = read_numbers(numbers, width + 1, data, at)
            like = previous - numbers[width]
            row, earlier = start + (slot - 1) * width, start + ((like or slot) - 1) * width
            for column in range(width):
                if echoes[column] != NO_COLUMN:
                    numbers[column] += numbers[np.uint64(echoes[column])]
                words[np.uint64(row + column)] = words[np.uint64(earlier + column)] + numbers[column]
            previous = slot
    return at
