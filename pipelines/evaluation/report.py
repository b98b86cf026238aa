"""The result of `evaluate`."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamrec.errors import InputError
from streamrec.pipelines.evaluation import charts


class Report:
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
        self._figures = figures
        self.models: dict[str, dict[str, float | None]] = figures["models"]
        self.verdict: str = figures["verdict"]

    def to_json(self) -> dict[str, Any]:
        """Every figure, as `streamrec evaluate --json` prints it."""
        return deepcopy(self._figures)

    def to_frame(self) -> pd.DataFrame:
        """The headline figures, with a row for each model."""
        return pd.DataFrame.from_dict(self.models, orient="index", dtype=float).rename_axis("model")

    def to_html(self) -> str:
        """A whole page, which has no script and loads nothing."""
        return self._render("page.html")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file.

        Parameters
        ----------
        path
            The file, which is replaced if it exists.
        """
        try:
            Path(path).expanduser().write_text(self.to_html(), encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"Cannot write the report {path}: {error.strerror}. Choose another path."
            ) from None

    def __repr__(self) -> str:
        columns = [name for name in self.models["streamrec"] if name.startswith(("ndcg", "hit_rate"))]
        return f"{self.verdict}\n{self.to_frame()[columns].round(4)}"

    def _repr_html_(self) -> str:
        return self._render("report.html")

    def _render(self, template: str) -> str:
        pages = Environment(
            loader=PackageLoader("streamrec.pipelines.evaluation", "assets"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters["spell"] = lambda value, form: "–" if value is None else format(value, form)
        return pages.get_template(template).render(self._figures, charts=charts)
