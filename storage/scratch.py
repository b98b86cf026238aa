"""Room in the store for a job's spills, which every worker can reach. No commit names them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from streamrec.storage.faults import Damaged
from streamrec.storage.files import new_name

if TYPE_CHECKING:
    from streamrec.storage.store import Store


@dataclass(frozen=True)
class Scratch:
    """One job's spills. `Store.scratch` makes it, and removes it when the job ends."""

    store: "Store"
    folder: str

    def write(self, table: pa.Table) -> str:
        """Spill a table of any schema, and return its key."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as out:
            out.write_table(table)
        key = new_name("spill")
        self.store.files.put({f"{self.folder}/{key}": sink.getvalue().to_pybytes()}, durable=False)
        return key

    def read(self, key: str) -> pa.Table:
        """The table that `write` spilled."""
        data = self.store.files.get(f"{self.folder}/{key}")
        if data is None:
            raise Damaged(f"{self.folder}/{key} is missing. Every worker must see the same store.")
        return pa.ipc.open_stream(data).read_all()
