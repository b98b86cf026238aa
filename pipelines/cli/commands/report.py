from collections.abc import Iterable
from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.options import AsJson, Scheduler, StoreOrConfig
from streamrec.pipelines.cli.reports import ReportPath, publish
from streamrec.pipelines.terminal import out, say, table

_FORMS = {"lists": ",", "shown": ",", "clicked": ",", "bought": ",", "amount": ",.2f"}
_LATEST_DAYS = 7  # that are printed. The page and the JSON have all


def report(
    store: StoreOrConfig,
    days: Annotated[int, typer.Option(metavar="N", help="How many days to cover.")] = 30,
    window_days: Annotated[
        float, typer.Option(metavar="N", help="Credit a list with what follows it within so many days.")
    ] = 7,
    report: ReportPath = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
) -> None:
    """Count what each shelf showed and sold, day by day. The store does not change."""
    from streamrec.pipelines import shelf_report

    publish(shelf_report.report(store, days, window_days, scheduler=scheduler), _show, as_json, report)


def _show(figures: dict[str, Any]) -> None:
    for sentence in (figures["verdict"], *figures["warnings"]):
        say(sentence)
    if not figures["rows"]:
        return
    latest = sorted({row["day"] for row in figures["rows"]})[-_LATEST_DAYS:]
    _print("Shelves", figures["shelves"])
    _print("The latest days", [row for row in figures["rows"] if row["day"] in latest])
    _print("Sold most from shelves", figures["best_items"])
    _print("Shown most and never taken", figures["never_taken"], without=("clicked", "bought", "amount"))
    say("")
    if figures["until"]:
        say(f"Days are in {figures['timezone']}, and purchases count up to {figures['until']}.")
    for sentence in (figures["rule"], figures["caveat"], *figures["notes"]):
        say(sentence)


def _print(title: str, rows: list[dict[str, Any]], without: Iterable[str] = ()) -> None:
    """A table of some rows, less the columns that are empty."""
    if not rows:
        return
    names = [name for name in rows[0] if name not in without and any(row[name] is not None for row in rows)]
    cells = (
        ["" if row[name] is None else format(row[name], _FORMS.get(name, "")) for name in names]
        for row in rows
    )
    out.print(f"\n{title}", style="bold")  # as a table's own title, it would wrap at the table's width
    out.print(table(names, cells))
