"""The program that `database_files.py` starts. It imports only the standard library, to start at once.

It reads one statement a line, as JSON. It answers each with marshalled values: the columns' names, then
batches of rows by column, then an empty batch. A text in the place of any of these is an error's message.
"""

import json
import marshal
import sqlite3
import sys
import zlib
from typing import Any

_BATCH_ROWS = 2**14


def _send(value: Any) -> None:
    message = marshal.dumps(value)
    sys.stdout.buffer.write(len(message).to_bytes(8) + message)
    sys.stdout.buffer.flush()


def _serve(uri: str, lock_seconds: float) -> None:
    connection = sqlite3.connect(uri, timeout=lock_seconds, uri=True)
    connection.text_factory = bytes
    connection.create_function("streamrec_crc32", 1, zlib.crc32)
    for line in sys.stdin:
        cursor = connection.execute(json.loads(line))
        _send([column[0] for column in cursor.description])
        while rows := cursor.fetchmany(_BATCH_ROWS):
            _send(list(zip(*rows)))
        _send([])


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], float(sys.argv[2]))
    except sqlite3.Error as error:
        _send(str(error))
