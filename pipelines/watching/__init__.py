"""`watch`: commit what arrives in small batches, and learn it in the background.

A commit writes only its new rows. A Dask worker makes the snapshot, live quality and the forests, which join
a later commit: at once after the start, and then at waits that double up to `snapshot_seconds`. The snapshot
is made at a lower priority on Linux. A batch of over 100,000 events is learned before it is committed, so
that replicas need not stop to learn it. `reading/sql/polling.py` says how often a database is asked.
"""

from streamrec.pipelines.watching.watcher import watch

__all__ = ["watch"]
