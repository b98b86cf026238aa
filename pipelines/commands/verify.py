from streamrec.errors import StoreError
from streamrec.pipelines.options import StoreLocation
from streamrec.pipelines.terminal import say


def verify(store: StoreLocation) -> None:
    """Check every file of every kept version against its checksum. Changes nothing."""
    from rich.filesize import decimal

    from streamrec.storage import Store, upkeep
    from streamrec.storage.store import REPAIR

    verdict = upkeep.verify(Store(store))
    for problem in verdict.problems:
        say(problem)
    if verdict.problems:
        raise StoreError(f"The store {store} is damaged. {REPAIR}")
    size = decimal(verdict.size)
    say(f"The store is whole. Versions: {verdict.versions}. Objects: {verdict.objects:,} ({size}).")
