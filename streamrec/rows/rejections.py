"""Keeping account of a table's rows while checks reject or skip some of them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.rows import limits
from streamrec.rows.columns import AVAILABLE, FAULT, RAW, holds_list
from streamrec.rows.counts import Counts
from streamrec.rows.values import NO_VALUE, as_flags, as_lists, as_texts, lengths, plain_ids, present, without

# `index` is the row's place in the table that was checked, and `row` shows its values.
REJECTED = pa.schema([("index", pa.int64()), *((name, pa.string()) for name in ("reason", "user", "row"))])
_NONE = REJECTED.empty_table()


class Skip(NamedTuple):
    """Some rows that were skipped for one reason, by their places in the table that was checked."""

    rows: np.ndarray
    reason: str


class Verdicts:
    """The rows of some columns. The first check that a row fails decides what becomes of it."""

    def __init__(self, columns: Mapping[str, pa.Array]) -> None:
        self.columns = columns
        self.good = np.ones(len(next(iter(columns.values()))), bool)
        self.counts = Counts()
        self._rejected: list[tuple[np.ndarray, str]] = []
        self._skipped: list[Skip] = []
        self.spared = np.zeros(len(self.good), bool)  # counted already, whatever else is found of them
        if FAULT in columns:
            for fault in columns[FAULT].drop_null().unique().to_pylist():
                self.reject(pc.equal(columns[FAULT], fault).fill_null(False).to_numpy(False), fault)

    def column(self, name: str) -> pa.Array:
        """A column as it came; all null if there is none."""
        return self.columns[name] if name in self.columns else pa.nulls(len(self.good), pa.string())

    def texts(self, name: str) -> pa.Array:
        """A column as text, within the limit on a field's length."""
        texts = as_texts(self.column(name))
        if texts.get_total_buffer_size() > limits.FIELD_BYTES:
            reason = f"{name!r} is longer than the limit of {limits.FIELD_BYTES:,} bytes"
            self.reject(lengths(texts) > limits.FIELD_BYTES, reason)
        return texts

    def ids(self, name: str, marks: Sequence[str] | None = None) -> pa.Array:
        """A column of ids, none of which has lost digits. With `marks` of an empty cell, it may have such."""
        column = self.column(name)
        if pa.types.is_floating(column.type):
            exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
            too_large = np.abs(column.to_numpy(zero_copy_only=False)) >= exact
            self.reject(too_large, f"{name!r} is a float too large to be an exact id; store it as text")
        if pa.types.is_nested(column.type):
            self.reject(present(column), holds_list(name))
        texts = plain_ids(without(self.texts(name), NO_VALUE if marks is None else marks))
        if marks is None and texts.null_count:
            self.reject(~present(texts), f"{name!r} is empty")
        return texts

    def flags(self, name: str) -> pa.Array:
        """A column of true and false, with null for an empty cell."""
        flags = as_flags(self.column(name))
        unclear = np.isnan(flags.to_numpy(zero_copy_only=False)) & present(flags)
        self.reject(unclear, f"{name.strip()!r} is neither true nor false")
        return flags.cast(pa.bool_())

    def lists(self, name: str) -> pa.Array:
        """A column as lists of text, within the limit on their length."""
        lists = as_lists(self.column(name))
        too_long = lists.value_lengths().fill_null(0).to_numpy() > limits.LIST_LENGTH
        self.reject(too_long, f"{name!r} lists more than the limit of {limits.LIST_LENGTH:,} values")
        return lists

    def cells(self, name: str) -> pa.Array:
        """A column of attributes as text. A cell may spell out a list."""
        texts = as_texts(self.column(name))
        if lengths(texts).max(initial=0) > limits.LIST_LENGTH:
            lists = self.lists(name)
            rows = pc.list_parent_indices(lists).to_numpy()[lengths(lists.flatten()) > limits.FIELD_BYTES]
            reason = f"{name!r} is longer than the limit of {limits.FIELD_BYTES:,} bytes"
            self.reject(np.isin(np.arange(len(texts)), rows), reason)
        return texts

    def reject(self, which: np.ndarray, reason: str) -> None:
        """Reject the rows that `which` marks, if they are still good."""
        if len(rows := self._drop(which)):
            self.counts.rejections[reason] += len(rows)
            self._rejected.append((rows, reason))

    def skip(self, which: np.ndarray, reason: str) -> None:
        """Skip the rows that `which` marks, if they are still good."""
        if len(rows := self._drop(which)):
            self.counts.skips[reason] += len(rows)
            self._skipped.append(Skip(rows, reason))

    def spare(self, which: np.ndarray, reason: str) -> None:
        """Count the good rows that `which` marks as skipped, and go on checking them."""
        rows = which & self.good & ~self.spared
        self.spared |= rows
        self.counts.skips += Counter({reason: int(rows.sum())})
        self._skipped.append(Skip(np.flatnonzero(rows), reason))

    def skipped(self, is_used: np.ndarray) -> list[Skip]:
        """The rows that were counted as skipped, but for those that have a use all the same."""
        return [Skip(rows[~is_used[rows]], reason) for rows, reason in self._skipped]

    def kept(self, columns: Mapping[str, pa.Array]) -> pa.Table:
        """The good rows of some columns."""
        table = pa.table(columns)
        return table if (rows := self.good & ~self.spared).all() else table.filter(rows)

    def rejected(self, users: pa.Array | None) -> pa.Table:
        """The rejected rows in their order, as REJECTED."""
        if not self._rejected:
            return _NONE
        rows = np.concatenate([rows for rows, _ in self._rejected])
        reasons = [reason for rows, reason in self._rejected for _ in rows]
        shown = {
            name: _shortened(column.take(rows))
            for name, column in self.columns.items()
            if name not in (FAULT, AVAILABLE)
        }
        raws = shown.pop(RAW, pa.nulls(len(rows))).to_pylist()
        texts = [
            raw or json.dumps(row, ensure_ascii=False) for raw, row in zip(raws, pa.table(shown).to_pylist())
        ]
        who = pa.nulls(len(rows), pa.string()) if users is None else _shortened(users.take(rows))
        return pa.table([rows, reasons, who, texts], REJECTED).sort_by("index")

    def _drop(self, which: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(which & self.good)
        self.good[rows] = False
        return rows[~self.spared[rows]]


def _shortened(column: pa.Array) -> pa.Array:
    if pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type):
        column = column.cast(pa.string())  # Python cannot hold every year that Arrow can
    return pc.utf8_slice_codeunits(as_texts(column), 0, 2000)
