"""What the commands that make a report share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrec.errors import InputError
from streamrec.pipelines.terminal import note, say_json

if TYPE_CHECKING:
    from streamrec.pipelines.reports.document import Document


def _writable(report: Path | None) -> Path | None:
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"Cannot write the report {report}. Name a file in a folder that exists.")
    if report and report.is_file() and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report would replace {report}. Name a file that ends in .html.")
    return report


ReportPath = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a report.", callback=_writable)
]


def publish(
    result: "Document", show: Callable[[dict[str, Any]], None], as_json: bool, report: Path | None
) -> None:
    """Print a result, and write its report."""
    try:
        (say_json if as_json else show)(result.to_json())
    finally:  # a pipe such as `| head` may close early
        if report:
            result.save(report)
            note(f"Wrote {report}.")
