from typing import Any

from streamrec.pipelines.cli.lists import RULES, show, with_options
from streamrec.pipelines.cli.options import AsJson, StoreLocation


@with_options(*RULES)
def newest(store: StoreLocation, as_json: AsJson = False, **given: Any) -> None:
    """Print the items that appeared last."""
    from streamrec.storage.loading import load

    show(load(store).newest(**given), as_json)
