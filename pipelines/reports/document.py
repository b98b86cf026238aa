"""Figures that can be shown as a page."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from streamrec.errors import InputError
from streamrec.pipelines.reports import charts, words


class Document:
    """A subclass's package has the template `assets/report.html`, which is given the figures."""

    def __init__(self, figures: dict[str, Any], title: str) -> None:
        self._figures, self._title = figures, title
        self.verdict: str = figures["verdict"]

    def to_json(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        return deepcopy(self._figures)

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

    def _repr_html_(self) -> str:
        return self._render("report.html")

    def _render(self, template: str) -> str:
        packages = (module.rpartition(".")[0] for module in (self.__module__, __name__))
        pages = Environment(
            loader=ChoiceLoader([PackageLoader(package, "assets") for package in packages]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters |= {"spell": words.spell, "points": words.points, "counted": words.counted}
        return pages.get_template(template).render(self._figures, title=self._title, charts=charts)
