from streamrec.errors import StoreError
from streamrec.pipelines.cli.options import StoreLocation
from streamrec.pipelines.terminal import say


def verify(store: StoreLocation) -> None:
    """Check every file of every kept version, and the inbox, against its checksum. Changes nothing."""
    from rich.filesize import decimal

    from streamrec.pipelines.ingestion.feeds.inbox import Inbox
    from streamrec.storage import Store, cleanup
    from streamrec.storage.store import REPAIR

    opened = Store(store)
    verdict, waiting = cleanup.verify(opened), Inbox(opened).problems()
    for problem in verdict.problems + waiting:
        say(problem)
    if verdict.problems:
        raise StoreError(f"The store {store} is damaged. {REPAIR}")
    if waiting:
        raise StoreError(f"The inbox of the store {store} is damaged.")
    size = decimal(verdict.size)
    say(f"The store is whole. Versions: {verdict.versions}. Objects: {verdict.objects:,} ({size}).")
