"""Work on all the versions that a store keeps: checking them, amending them, and removing the rest."""

import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from streamrec.errors import StoreError
from streamrec.storage import exposures
from streamrec.storage.backends.faults import Damaged, Unavailable
from streamrec.storage.backends.local import birth
from streamrec.storage.commits import Commit, Kept, Ref
from streamrec.storage.objects import StoredObject
from streamrec.storage.retention import expired, horizon_at
from streamrec.storage.store import Store

_THREADS = 8  # the time goes into waiting for the disk or for S3


class Verification(NamedTuple):
    """What `verify` checked, and a sentence for each file that is damaged or missing."""

    versions: int
    objects: int
    size: int
    problems: list[str]


def verify(store: Store) -> Verification:
    """Read every file of every kept version, and compare it with its checksum. Changes nothing."""
    head = store.head()
    needs, past = {head.version: set(head.refs())}, expired(head, time.time())
    problems: dict[str, list[int]] = {}
    for kept in head.kept:
        try:
            needs[kept.version] = _needs(store, head, kept.version, past)
        except Damaged as damage:
            problems[str(damage)] = [kept.version]
    refs = set().union(*needs.values())
    for ref, sentences in find_damage(store, refs).items():
        problems |= dict.fromkeys(sentences, sorted(version for version in needs if ref in needs[version]))

    # A writer may meanwhile have retired or amended a version, and removed what only that one needed.
    latest = store.head()
    unchanged = {head.version: None} | {kept.version: kept.amended for kept in head.kept}
    live = {latest.version} | {k.version for k in latest.kept if k.amended == unchanged.get(k.version)}
    found = [
        f"{sentence} Needed by version {', '.join(map(str, versions))}."
        for sentence, versions in sorted(problems.items())
        if live.intersection(versions)
    ]
    return Verification(len(head.kept) + 1, len(refs), sum(ref.size for ref in refs), found)


def find_damage(store: Store, refs: Iterable[Ref]) -> dict[Ref, list[str]]:
    """The objects that are not whole, each with a sentence for every file at fault."""

    def problems(ref: Ref) -> tuple[Ref, list[str]]:
        try:
            return ref, StoredObject(store.files, ref).problems()
        except Damaged as damage:
            return ref, [str(damage)]

    with ThreadPoolExecutor(_THREADS) as pool:
        return {ref: found for ref, found in pool.map(problems, refs) if found}


def amend(store: Store, head: Commit, draft: Commit, change: Callable[[Commit], Commit]) -> None:
    """Have a draft keep changed copies of the earlier versions. One that proves `Damaged` is dropped."""
    amended: list[Kept] = []
    for kept in draft.kept:
        with suppress(Damaged):
            old = store.at(kept.version, head)
            if (new := change(old)) != old:
                ref = store.write_arrays("commit", {}, new.model_dump(exclude={"kept"}))
                kept = kept.model_copy(update={"amended": ref})
            amended.append(kept)
    draft.kept = tuple(amended)


def needed_names(store: Store, head: Commit) -> set[str]:
    """The objects of all the versions that a commit keeps."""
    refs = [*head.refs(), *(kept.amended for kept in head.kept if kept.amended)]
    past = expired(head, time.time())
    refs += [ref for kept in head.kept for ref in _needs(store, head, kept.version, past)]
    return {ref.name for ref in refs}


def _needs(store: Store, head: Commit, version: int, past: Collection[int]) -> set[Ref]:
    """A kept version's objects. One whose time is `past` needs none that can be learned again."""
    commit = store.at(version, head)
    return set(commit.refs()).difference(commit.learned_refs() if version in past else ())


def sweep(store: Store, head: Commit, replaced: Collection[str] = ()) -> None:
    """Remove what no kept version needs, if it is older than the commit's horizon or among `replaced`.

    It is safe beside any writer, because `Store.commit` refuses to name an object of that age.
    """
    needed, horizon = needed_names(store, head), horizon_at(head, time.time(), graces=2)
    leftovers = [
        f"{folder}/{name}"
        for folder in ("objects", "scratch")
        for name in store.files.names(folder)
        if name not in needed and (birth(name) < horizon or name in replaced)
    ]
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(store.files.delete, leftovers))
    exposures.expire(store, head)


def tidy(store: Store, head: Commit) -> None:
    """Sweep if that is possible now. The commit stands either way, and a later sweep does the rest."""
    with suppress(Damaged, Unavailable):
        sweep(store, head)


def own_names(store: Store) -> list[str]:
    """The objects that were written through this `Store`, or through its copies on workers."""
    return [name for name in store.files.names("objects") if name.endswith(store.writer)]


def discard(store: Store) -> None:
    """After a write was refused, remove what has expired and what this writer has made in vain."""
    with suppress(StoreError):
        if not store.files.echo_seconds:  # or else a commit that names them may yet arrive
            head = store.head(missing_ok=True)
            sweep(store, head, {name for name in own_names(store) if birth(name) > head.time})
