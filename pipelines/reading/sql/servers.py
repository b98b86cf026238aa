"""A connection to a database server, which gives up when the server freezes.

A driver waits for good, and no limit on time would suit every query. So the driver's calls run in a thread.
While one is silent, a second connection is tried now and then: a busy server answers that, if only to refuse
it, and a frozen one does not.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

import pyarrow as pa

from streamrec.pipelines.background import in_background

Result = TypeVar("Result")

_SILENT_SECONDS = 10  # after which the server is asked whether it is there
_ANSWER_SECONDS = 8  # for its answer. This is less than the driver waits for a connection


class ServerConnection:
    """One connection through an ADBC driver. A frozen server is raised as `OSError`."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._connection = connect()
        self._cursor = self._connection.cursor()
        self._call: Future[Any] | None = None

    def run(self, statement: str) -> pa.RecordBatchReader:
        """The rows of a statement. Read them before the next statement."""
        self._watched(lambda: self._cursor.execute(statement))
        reader = self._cursor.fetch_record_batch()
        return pa.RecordBatchReader.from_batches(reader.schema, self._batches(reader))

    def close(self) -> None:
        """Close the connection: now, or else once the call that was given up has returned."""
        if self._call and not self._call.done():
            self._call.add_done_callback(lambda _: in_background(self._release))
        else:
            self._watched(self._release)

    def _release(self) -> None:
        try:
            self._cursor.close()
        finally:
            self._connection.close()

    def _batches(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        while (batch := self._watched(lambda: next(reader, None))) is not None:
            yield batch

    def _watched(self, job: Callable[[], Result]) -> Result:
        call = self._call = in_background(job)
        while not wait([call], _SILENT_SECONDS).done:
            answer = in_background(lambda: self._connect().close())
            if not wait([call, answer], _ANSWER_SECONDS, FIRST_COMPLETED).done:
                raise OSError("the server has stopped answering")
        return call.result()
