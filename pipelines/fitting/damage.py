"""Finding damaged objects from a worker, so that their bytes do not pass through the client."""

from typing import TYPE_CHECKING

from streamrec.pipelines.cluster.tasks import Tasks
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.cleanup import find_damage
from streamrec.storage.commits import Commit, ForestState, Ref
from streamrec.storage.store import Store

if TYPE_CHECKING:
    from distributed import Client


class DamageFinder:
    """Call it with objects for a sentence on each file at fault. It reads an object only once."""

    def __init__(self, client: "Client | None", store: Store) -> None:
        self._client, self._store = client, store
        self._found: dict[Ref, list[str]] = {}

    def __call__(self, refs: list[Ref]) -> list[str]:
        if new := [ref for ref in refs if ref not in self._found]:
            found = Tasks(self._client).run("verify", find_damage, self._store, new)
            self._found |= {ref: [] for ref in new} | found
        return [sentence for ref in refs for sentence in self._found[ref]]

    def among(self, refs: list[Ref]) -> set[Ref]:
        """The objects that are damaged."""
        self(refs)
        return {ref for ref in refs if self._found[ref]}

    def mended(self, earlier: Commit) -> Commit:
        """An earlier version less what is damaged. A rollback to it needs nothing but its log."""
        if problems := self(earlier.log_refs()):
            raise Damaged(problems[0])
        if self(earlier.refs()):
            return earlier.model_copy(
                update={"snapshot": None, "forest": ForestState(), "parts": {}, "withdrawn": ()}
            )
        return earlier
