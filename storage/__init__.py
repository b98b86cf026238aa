"""The store: immutable Zarr objects, named by create-only commits."""

from streamrec.storage.backends.faults import Conflict, Damaged, Unavailable
from streamrec.storage.commits import Commit, ForestState, Part, Ref
from streamrec.storage.store import Scratch, Store

__all__ = ["Commit", "Conflict", "Damaged", "ForestState", "Part", "Ref", "Scratch", "Store", "Unavailable"]
