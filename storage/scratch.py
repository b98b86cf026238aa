"""Room in the store for a job's spills, which every worker can reach. No commit names them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from streamrec.storage.faults import Damaged
from streamrec.storage.local import new_name

if TYPE_CHECKING:
    from streamrec.storage.store import Store


@dataclass(frozen=True)
class Scratch:
    """One job's spills. `Store.scratch` makes it, and removes it when the job ends."""

    store: "Store"
    folder: str

    def write(self, table: pa.Table) -> str:
        """Spill a table of any schema, and return its key."""
        return self.write_all([table])[0]

    def write_all(self, tables: Sequence[pa.Table]) -> list[str]:
        """Spill tables into one file, from which each can be read alone."""
        name, sink, keys = new_name("spill"), io.BytesIO(), []
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for table in tables:
            start = sink.tell()
            with pa.ipc.new_stream(sink, table.schema, options=options) as out:
                out.write_table(table)
            keys.append(f"{name} {start} {sink.tell()}")
        self.store.files.put({f"{self.folder}/{name}": sink.getvalue()}, durable=False)
        return keys

    def read(self, key: str) -> pa.Table:
        """The table that was spilled under a key."""
        name, start, stop = key.split()
        data = self.store.files.get(f"{self.folder}/{name}", (int(start), int(stop)))
        if data is None:
            raise Damaged(f"{self.folder}/{name} is missing. Every worker must see the same store.")
        return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
