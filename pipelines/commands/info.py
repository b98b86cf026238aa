from streamrec.pipelines.options import AsJson, StoreLocation
from streamrec.pipelines.terminal import say_json


def info(store: StoreLocation, as_json: AsJson = False) -> None:
    """Show what a store holds, its forests, and the versions that it keeps."""
    from streamrec.pipelines.overview import overview, show_overview
    from streamrec.storage import Store

    opened = Store(store)
    if as_json:
        opened.with_head(lambda head: say_json(overview(opened, head)))
    else:
        opened.with_head(lambda head: show_overview(opened, head))
