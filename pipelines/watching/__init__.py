"""`watch`: commit what arrives in small batches, and learn it in the background."""

from streamrec.pipelines.watching.watcher import watch

__all__ = ["watch"]
