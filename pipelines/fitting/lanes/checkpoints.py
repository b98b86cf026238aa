"""The last finished round of a run that has not been committed, from which the same run can go on."""

import hashlib
import json
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from streamrec.pipelines.fitting.lanes.plan import LanePlan
from streamrec.ranking.ranker import RECIPE
from streamrec.storage.backends.local import new_name
from streamrec.storage.commits import Commit, Snapshot
from streamrec.storage.store import Store


class Checkpoint(BaseModel):
    rounds: int  # that are finished
    snapshot: Snapshot
    mean: list[list[float]] = []  # of the lanes' networks in the last of those rounds


class Checkpoints:
    """Small files in the store's scratch folder, so they are swept like the objects that they name.

    A run is known by the content of its tables, since reading the same sources again gives them new names.
    """

    def __init__(self, store: Store, draft: Commit, plan: LanePlan) -> None:
        tables = [(entry.kind, entry.ref.checksum, entry.first, entry.last) for entry in draft.log]
        start = [ref.checksum for ref in draft.snapshot.refs()] if draft.snapshot else None
        run = json.dumps([RECIPE, draft.version, draft.settings, start, tables, plan], sort_keys=True)
        self._files = store.files
        self._kind = f"round_{hashlib.sha256(run.encode()).hexdigest()[:32]}"

    def latest(self) -> Checkpoint | None:
        for key in reversed(self._keys()):
            with suppress(ValidationError):  # it is half-written, or gone
                return Checkpoint.model_validate_json(self._files.get(key) or b"")
        return None

    def keep(self, checkpoint: Checkpoint) -> None:
        """Put one in the place of the others."""
        earlier = self._keys()
        self._files.put({f"scratch/{new_name(self._kind)}": checkpoint.model_dump_json().encode()})
        for key in earlier:
            self._files.delete(key)

    def clear(self) -> None:
        for key in self._keys():
            self._files.delete(key)

    def _keys(self) -> list[str]:
        return [f"scratch/{name}" for name in self._files.names("scratch") if name.startswith(self._kind)]
