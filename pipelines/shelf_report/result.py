"""The result of `report`."""

from typing import Any

import pandas as pd

from streamrec.pipelines.reports.document import Document
from streamrec.pipelines.shelf_report.sums import COUNTS


class ShelfReport(Document):
    """What the shelves showed and sold. `verdict` says it in two sentences.

    Parameters
    ----------
    figures
        Every figure, as `to_json` gives it.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> _ = streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    >>> result = streamrec.report("shop.store", days=7)
    >>> result.verdict
    'No list was recorded in the last 7 days.'
    >>> result.save("report.html")
    """

    def __init__(self, figures: dict[str, Any]) -> None:
        super().__init__(figures, "streamrec report")

    def to_frame(self) -> pd.DataFrame:
        """A row for each day and shelf that has a list. Without `events.amount`, `amount` is NaN."""
        kinds = {"day": "datetime64[us]", "shelf": str, **dict.fromkeys(COUNTS, int), "amount": float}
        return pd.DataFrame(self._figures["rows"], columns=list(kinds)).astype(kinds)

    def __repr__(self) -> str:
        figures = self._figures
        lines = [self.verdict, *figures["warnings"]]
        if figures["shelves"]:
            lines += [pd.DataFrame(figures["shelves"]).to_string(index=False), figures["caveat"]]
        return "\n".join(lines)
