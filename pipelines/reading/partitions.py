"""Rows of one schema in parts, as plain tables or as a Dask dataframe."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.records import conformed

Read = Callable[[list[str]], pa.Table]  # gives a part with at least those of the columns that it has


class Partitions(NamedTuple):
    """A function that reads each part, and the columns of all."""

    reads: Sequence[Read]
    schema: pa.Schema

    def table(self, number: int) -> pa.Table:
        """One part."""
        return conformed(self.reads[number](self.schema.names), self.schema)

    def frame(self) -> Any:
        """The Dask dataframe. Its columns are Arrow's own, so nothing is copied and no type changes."""
        import dask.dataframe as dd

        meta = _in_pandas(self.schema.empty_table())
        if not self.reads:
            return dd.from_pandas(meta)
        return dd.from_map(_partition, self.reads, args=[self.schema], meta=meta, label="read-events")


def _partition(read: Read, schema: pa.Schema, columns: list[str] | None = None) -> Any:
    wanted = schema if columns is None else pa.schema(map(schema.field, columns))
    return _in_pandas(conformed(read(wanted.names), wanted))


def _in_pandas(table: pa.Table) -> Any:
    import pandas as pd

    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True, use_threads=False)
