from typing import Annotated

import typer

from streamrec.pipelines.cli.options import Scheduler, StoreLocation
from streamrec.pipelines.terminal import say


def rollback(
    store: StoreLocation,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="A version that `streamrec info` lists.")],
    reapply: Annotated[bool, typer.Option("--reapply", help="Then learn the later events again.")] = False,
    omit: Annotated[
        list[str] | None,
        typer.Option("--except", metavar="SOURCE", help="Reapply all but this source. May be repeated."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Restore an earlier version as a new commit, and list the events that this withdraws."""
    from streamrec.pipelines.fitting.rolling_back import roll_back
    from streamrec.storage import Store

    reapply = reapply or bool(omit)
    commit, withdrawn, damaged, hidden = roll_back(Store(store), version, reapply, omit or (), scheduler)
    for source, events in withdrawn.items():
        if events:
            say(f"{'Withdrew' if events > 0 else 'Brought back'} {abs(events):,} events from {source}")
    if damaged:
        say(f"Left out damaged blocks of {damaged:,} events")
    if hidden:
        say(f"Kept {hidden:,} items unavailable that were hidden since. `--except items` lists them again.")
    restored = f"version {version} with later events reapplied" if reapply else f"version {version}"
    say(f"Version {commit.version} restores {restored}, and holds {commit.totals.events:,} events.")
    if any(events > 0 for events in withdrawn.values()):
        say("`fit` and `watch` will not learn the withdrawn events again.")
        if not reapply:
            say(f"To keep all but one source's: streamrec rollback {store} {version} --except SOURCE")
    say(f"To undo: streamrec rollback {store} {commit.version - 1}")
