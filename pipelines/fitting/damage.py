"""Finding damaged objects from a worker, so that their bytes do not pass through the client."""

from uuid import uuid4

from distributed import Client

from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.cleanup import find_damage
from streamrec.storage.commits import Commit, ForestState, Ref
from streamrec.storage.store import Store


class DamageFinder:
    """Call it with objects for a sentence on each file at fault. It reads an object only once."""

    def __init__(self, client: Client, store: Store) -> None:
        self._client, self._store = client, store
        self._found: dict[Ref, list[str]] = {}

    def __call__(self, refs: list[Ref]) -> list[str]:
        if new := [ref for ref in refs if ref not in self._found]:
            options = away_from_serving(self._client)
            task = self._client.submit(find_damage, self._store, new, key=f"verify-{uuid4().hex}", **options)
            self._found |= {ref: [] for ref in new} | task.result()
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
