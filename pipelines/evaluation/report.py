"""The result of `evaluate`."""

from typing import Any

import pandas as pd

from streamrec.pipelines.reports.document import Document


class Report(Document):
    """The figures of an evaluation. `models[name][metric]` holds the headline ones.

    Parameters
    ----------
    figures
        Every figure, as `to_json` gives it.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> report = streamrec.evaluate(examples.settings(), examples.events(), examples.items(), quiet=True)
    >>> "streamrec" in report.to_frame().index, report.verdict == report.to_json()["verdict"]
    (True, True)
    >>> report.save("report.html")
    """

    def __init__(self, figures: dict[str, Any]) -> None:
        super().__init__(figures, f"streamrec evaluation, cut at {figures['cut']} {figures['timezone']}")
        self.models: dict[str, dict[str, float | None]] = figures["models"]

    def to_frame(self) -> pd.DataFrame:
        """The headline figures, with a row for each model."""
        return pd.DataFrame.from_dict(self.models, orient="index", dtype=float).rename_axis("model")

    def __repr__(self) -> str:
        columns = [name for name in self.models["streamrec"] if name.startswith(("ndcg", "hit_rate"))]
        return f"{self.verdict}\n{self.to_frame()[columns].round(4)}"
