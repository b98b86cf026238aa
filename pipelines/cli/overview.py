"""What `info` shows."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal

from streamrec.pipelines import quality
from streamrec.pipelines.terminal import out, say, table
from streamrec.reranking import status
from streamrec.storage import Commit, Store
from streamrec.storage.snapshots import is_outdated, ranker_at, usable_forest
from streamrec.storage.stored_settings import settings_of

_OUTDATED = "Another release learned this log. Until `fit` or `watch` runs, each load learns it again."


def overview(store: Store, head: Commit) -> dict[str, Any]:
    """A store's latest version, as JSON."""
    spans = [entry.ref.span for entry in head.entries("block") if entry.ref.span]
    versions = [*(store.at(kept.version, head) for kept in head.kept), head]
    users, items = _population(store, head)
    return {
        "store": store.location,
        "format": head.format,
        "version": head.version,
        **head.totals.to_json(),
        "shown_lists": head.shown_lists,
        "withdrawn": sum(head.lacking.values()),
        "baskets": head.baskets,
        "users": users,
        "items": items,
        "earliest": _moment(min(start for start, _ in spans) / 1e6) if spans else None,
        "latest": _moment(max(end for _, end in spans) / 1e6) if spans else None,
        "bytes": sum(ref.size for ref in head.refs()),
        "forest": status.summary(usable_forest(head).notes),
        "quality": quality.figures(head.part(quality.PART).state),
        "versions": [
            {"version": at.version, "time": _moment(at.time), "action": at.action, "events": at.totals.events}
            for at in versions
        ],
    }


def _population(store: Store, head: Commit) -> tuple[int, int]:
    """The users and the items. A commit counts them as of its snapshot, which `watch` runs ahead of."""
    learned = head.snapshot.version if head.snapshot else 0
    if all(entry.last <= learned for entry in head.log):
        return head.users, head.items
    ranker = ranker_at(store, settings_of(store, head), head)
    return ranker.user_count, ranker.item_count


def show_overview(store: Store, head: Commit) -> None:
    """Print the same for a person."""
    facts = overview(store, head)
    say(f"{store.location}: version {head.version}, {decimal(facts['bytes'])}")
    say("{events:,} events in {baskets:,} baskets, {users:,} users, {items:,} items".format(**facts))
    if head.shown_lists or head.totals.dismissed:
        say(f"{head.shown_lists:,} shown lists and {head.totals.dismissed:,} dismissals")
    if facts["latest"]:
        say("From {earliest} to {latest}".format(**facts))
    fates = {fate: f"{facts[fate]:,} {fate}" for fate in ("read", "rejected", "skipped", "duplicates")}
    if feedback := [f"{facts[name]:,} {name}" for name in ("shown", "dismissed") if name in facts]:
        fates["skipped"] += f" (of which {' and '.join(feedback)})"
    say(f"Rows: {', '.join(fates.values())}")
    if facts["withdrawn"]:
        say("{withdrawn:,} events are withdrawn by a rollback.".format(**facts))
    if facts["quality"]:
        say(quality.sentence(head.part(quality.PART).state))
    notes = usable_forest(head).notes
    for sentence in [_OUTDATED] if is_outdated(head) else status.sentences(notes):
        say(sentence)
    if branches := status.rows(notes):
        out.print("", table(branches[0], branches[1:]))
    rows = [(at["version"], at["time"], at["action"], f"{at['events']:,}") for at in facts["versions"]]
    out.print("", table(["version", "committed", "by", "events"], rows))


def rejected_rows(store: Store, head: Commit) -> Iterator[dict[str, Any]]:
    """Each rejected row's file, line, reason and text, oldest first."""
    for entry in head.entries("rejected"):
        yield from store.read_table(entry.ref, ["file", "line", "reason", "row"]).to_pylist()


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
