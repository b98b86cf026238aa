"""One run of `fit`, which ends in one commit or none."""

import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamrec.errors import InputError
from streamrec.pipelines import quality
from streamrec.pipelines.cluster.compiling import compiling_aside
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.pipelines.cluster.progress import Progress, showing_progress
from streamrec.pipelines.cluster.tasks import OnDemand
from streamrec.pipelines.fitting.damage import DamageFinder
from streamrec.pipelines.fitting.learning import count_draft, is_large, is_snapshot_due, learn_draft, unlearn
from streamrec.pipelines.fitting.rebuilding import rewritten
from streamrec.pipelines.fitting.trimming import trim_log
from streamrec.pipelines.ingestion import Ingested, ingest, sources
from streamrec.pipelines.ingestion.feeds.intake import Intake
from streamrec.pipelines.ingestion.ledger import PART, Ledger
from streamrec.pipelines.ingestion.run import EventsWouldBeLost
from streamrec.pipelines.terminal import note
from streamrec.recommender import Recommender
from streamrec.reranking import status
from streamrec.settings import Settings, SettingsSource, read_settings
from streamrec.storage.cleanup import amend, tidy
from streamrec.storage.commits import WATCH, Commit, Totals
from streamrec.storage.loading import load
from streamrec.storage.log import compact
from streamrec.storage.snapshots import is_outdated
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import (
    Remedy,
    adds_amount,
    changes,
    check_settings,
    has_other_feedback,
    only_adds_amount,
    settings_of,
    stored_form,
)
from streamrec.storage.writer_pause import in_turn

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Fitted:
    """What a run of `fit` did. `commit` is the store's latest, whether or not the run made it."""

    commit: Commit
    committed: bool
    ingested: Ingested
    relearned: str  # why the whole log was learned again, if it was
    seconds: float

    def to_json(self) -> dict[str, Any]:
        return {**self.ingested.counts.to_json(), "version": self.commit.version, "committed": self.committed}

    def sentences(self) -> list[str]:
        """The report for a person."""
        commit, lines = self.commit, self.ingested.sentences()
        if not self.committed:
            return [*lines, f"Nothing is new. The store stays at version {commit.version}."]
        if self.relearned:
            lines.append(f"Learned the whole log again, {self.relearned}.")
        lines += status.sentences(commit.forest.notes)
        if figure := commit.part(quality.PART).state:
            lines.append(quality.sentence(figure))
        events = commit.totals.events if self.relearned else self.ingested.counts.events
        return [
            *lines,
            f"Committed version {commit.version} after {self.seconds:.1f} s ({events / self.seconds:,.0f} "
            f"events a second). It holds {commit.totals.events:,} events, {commit.users:,} users and "
            f"{commit.items:,} items.",
        ]


def fit(
    settings: SettingsSource,
    events: Any = None,
    items: Any = None,
    users: Any = None,
    client: "Client | None" = None,
    rebuild: bool = False,
    quiet: bool = False,
) -> Recommender:
    """Learn what is new in a log, commit it to the store, and return the store's latest model.

    Parameters
    ----------
    settings
        A TOML file's path, or a dict of the same shape.
    events, items, users
        A pandas or Dask dataframe, which takes the place of that section's `path`.
    client
        A Dask client; by default the current one, or a local cluster if the job is large.
    rebuild
        Learn the whole log again, under the present settings.
    quiet
        Write neither progress nor a report to standard error.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    <Recommender version 1: 40 users, 8 items>
    """
    checked = read_settings(settings)
    frames = {"events": events, "items": items, "users": users}
    fitted = run_fit(checked, frames, client=client, rebuild=rebuild, quiet=quiet)
    if not quiet:
        note("\n".join(fitted.sentences()))
    return load(checked.store)


def run_fit(
    settings: Settings,
    frames: dict[str, Any],
    client: "Client | None" = None,
    scheduler: str | None = None,
    rebuild: bool = False,
    quiet: bool = False,
) -> Fitted:
    """`fit`, without opening the model. If another writer commits first, it starts again from there."""
    began, store = time.monotonic(), Store(settings.store)
    rebuild = rebuild or only_adds_amount(store, store.head(missing_ok=True), settings)
    if not rebuild:
        check_settings(store, store.head(missing_ok=True), settings)  # before a cluster starts
    with closing(Intake(store, settings)) as intake, compiling_aside(quiet), ExitStack() as opened:
        cluster = OnDemand(opened, client, scheduler, quiet)
        progress = opened.enter_context(showing_progress(None, quiet))
        if cluster.client:
            check_workers(cluster.client, settings)
        damage = DamageFinder(cluster.client, store)
        run = _Run(settings, store, cluster, progress, frames, intake, rebuild, began, damage)
        fitted = in_turn(store, run.attempt, missing_ok=True)
    if fitted.committed:
        intake.inbox.clear(fitted.commit)
        tidy(store, fitted.commit)
    return fitted


@dataclass
class _Run:
    settings: Settings
    store: Store
    cluster: OnDemand
    progress: Progress
    frames: dict[str, Any]
    intake: Intake
    rebuild: bool
    began: float
    damage: DamageFinder

    def attempt(self, head: Commit) -> Fitted:
        if not self.rebuild:
            check_settings(self.store, head, self.settings)
        changed = changes(self.store, head, self.settings)
        reread = self.rebuild and (Remedy.REREAD in changed.values() or bool(self.damage(head.log_refs())))
        if self.rebuild and not reread and self._has_more_to_read(head):
            with suppress(EventsWouldBeLost):  # the earlier rows then stay as they were read
                return self._fit(head, changed, reread=True)
        return self._fit(head, changed, reread)

    def _has_more_to_read(self, head: Commit) -> bool:
        """Whether the settings take something from the sources that they did not when some rows were read."""
        if not head.version:
            return False
        if adds_amount(head, self.settings):
            return True
        return Ledger(self.store, head).state.has_late_feedback or has_other_feedback(head, self.settings)

    def _fit(self, head: Commit, changed: dict[str, Remedy], reread: bool) -> Fitted:
        store, settings, cluster = self.store, self.settings, self.cluster
        base = self._with_new_index(head) if self.rebuild and not reread else head
        if not reread and Remedy.REWRITE in changed.values():
            base = rewritten(store, base, settings, cluster.start(), self.frames)
        batch = self.intake.take_all(head)
        given: dict[str, Any] = self.frames | {"feeds": batch.feeds, "start": cluster.start}
        ingested = ingest(
            settings, store, base, cluster.client, reread=reread, progress=self._reading, **given
        )
        ingested.notes[:0] = batch.losses + batch.problems
        if not (head.version or ingested.changed):
            raise InputError("There is nothing to learn. Set events.path, or pass a dataframe as events=.")
        relearned = self._reason_to_relearn(head)
        if not (ingested.changed or batch.feeds or changed or relearned):
            return Fitted(head, False, ingested, "", time.monotonic() - self.began)

        draft = base.draft("rebuild" if relearned else "fit")
        draft.settings = stored_form(settings)
        if reread:
            draft.log = ()
            draft.next_sequence = 0
            draft.baskets = 0
            draft.totals = Totals()
        if relearned or not head.version:
            unlearn(draft)
            amend(store, head, draft, self.damage.mended)
            draft.withdrawn = head.without(self.damage.among(head.refs())).withdrawn
        ingested.add_to(draft)
        draft.parts |= batch.parts
        # New items need their risks. Outcomes wait like events, so that one costs no more than its user.
        needs_risks = ingested.tables["items"] and not ingested.is_only_edits and "risk" in draft.forest.parts
        if changed or needs_risks or is_snapshot_due(draft):
            client = cluster.start() if is_large(store, settings, draft) else cluster.client
            learn_draft(client, store, settings, draft, self.progress)
            trim_log(store, draft).add_to(draft)
        elif head.action == WATCH or not ingested.is_only_edits:  # a watcher's counts are its last snapshot's
            count_draft(cluster.client, store, settings, draft)
        compact(store, draft)
        return Fitted(store.commit(draft), True, ingested, relearned, time.monotonic() - self.began)

    def _with_new_index(self, head: Commit) -> Commit:
        """`head`, with its index of lines made anew if that is damaged, or other rows are now purchases."""
        mended = head.model_copy(update={"parts": dict(head.parts), "settings": stored_form(self.settings)})
        if self.damage(head.part(PART).refs()) or (head.version and self._has_other_purchases(head)):
            sources.withdraw(self.store, head, mended, set(head.lacking))
        return head.model_copy(update={"parts": mended.parts})

    def _has_other_purchases(self, head: Commit) -> bool:
        old, new = settings_of(self.store, head).events, self.settings.events
        return (old.goals, old.has_orders) != (new.goals, new.has_orders)

    def _reading(self, step: str, done: int, tasks: int) -> None:
        self.progress(f"Reading: {step}", done, tasks)

    def _reason_to_relearn(self, head: Commit) -> str:
        if not head.version:
            return ""
        if adds_amount(head, self.settings):
            return "because events.amount is new"
        if self.rebuild:
            return "as asked"
        if is_outdated(head):
            return "because this release learns differently"
        damage = self.damage(head.learned_refs())
        return f"because {damage[0].rstrip('.')}" if damage else ""
