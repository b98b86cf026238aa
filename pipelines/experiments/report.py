"""The result of `experiment`."""

from typing import Any

import pandas as pd

from streamrec.pipelines.reports.document import Document

_COLUMNS = ["share", "users", "buyers", "conversion", "purchases", "amount", "taken", "outcome", "more_users"]


class ExperimentReport(Document):
    """The figures of an experiment. `arms[name][figure]` holds each arm's, and `verdict` says what they show.

    `advice["text"]` says what to do, and `advice["action"]` is "switch", "keep", "either" or "wait".

    Parameters
    ----------
    figures
        Every figure, as `to_json` gives it.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> test = {"shelf": "home", "arms": {"own": {"holdout": True}, "model": {}}}
    >>> settings = examples.settings("shop.store") | {"experiments": {"test": test}}
    >>> _ = streamrec.fit(settings, examples.events(), examples.items(), quiet=True)
    >>> result = streamrec.experiment("shop.store", "test")
    >>> result.verdict
    'No user has been shown the shelf home under this form of the experiment yet.'
    >>> result.save("report.html")
    """

    def __init__(self, figures: dict[str, Any]) -> None:
        super().__init__(figures, f"streamrec experiment {figures['name']}")
        self.arms: dict[str, dict[str, Any]] = figures["arms"]
        self.advice: dict[str, Any] = figures["advice"]

    def to_frame(self) -> pd.DataFrame:
        """A row for each arm, with the interval of its difference in conversion as `low` and `high`."""
        rows = {
            name: {column: arm[column] for column in _COLUMNS}
            | {end: (arm["differences"]["conversion"] or {}).get(end) for end in ("low", "high")}
            for name, arm in self.arms.items()
        }
        kinds = {"taken": float, "more_users": "Int64", "low": float, "high": float}
        return pd.DataFrame.from_dict(rows, orient="index").astype(kinds).rename_axis("arm")

    def __repr__(self) -> str:
        table = self.to_frame()[_COLUMNS[1:-1]].round(4).to_string()
        advice = f"{self.advice['text']} {self.advice['reason']}"
        return "\n".join([self.verdict, *self._figures["warnings"], table, advice])
