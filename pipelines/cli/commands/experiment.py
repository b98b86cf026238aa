from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.options import AsJson, Scheduler, StoreOrConfig
from streamrec.pipelines.cli.reports import ReportPath, publish
from streamrec.pipelines.terminal import out, say, table

_FORMS = {"conversion": ".1%", "purchases": ",.3f", "amount": ",.2f", "taken": ".2%"}
_TITLES = {"purchases": "purchases a user", "amount": "amount a user", "taken": "shown items bought"}


def experiment(
    store: StoreOrConfig,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in [experiments.NAME].")],
    report: ReportPath = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
) -> None:
    """Compare what the users of an experiment's arms have bought. The store does not change."""
    from streamrec.pipelines import experiments

    publish(experiments.experiment(store, name, scheduler=scheduler), _show, as_json, report)


def _show(figures: dict[str, Any]) -> None:
    arms = figures["arms"]
    for name, arm in arms.items():
        say(f"{name} shows: {arm['shows']}")
    if figures["users"]:
        say(figures["period"])
        _show_tables(figures)
    say("")
    for sentence in (figures["verdict"], *figures["warnings"], *figures["notes"]):
        say(sentence)
    say(f"\n{figures['advice']['text']} {figures['advice']['reason']}")


def _show_tables(figures: dict[str, Any]) -> None:
    from streamrec.pipelines.reports.words import interval, spell

    arms = figures["arms"]
    forms = {figure: form for figure, form in _FORMS.items() if figure != "amount" or figures["has_amount"]}
    titles = [_TITLES.get(figure, figure) for figure in forms]
    rows = (
        [name, f"{arm['users']:,}", *(spell(arm[figure], form) for figure, form in forms.items())]
        for name, arm in arms.items()
    )
    out.print("", table(["", "users", *titles], rows))
    gaps = {name: arm["differences"] for name, arm in arms.items() if arm["differences"]["conversion"]}
    rows = (
        [name, *(interval(own[figure], form) if own[figure] else "–" for figure, form in forms.items())]
        for name, own in gaps.items()
    )
    if gaps:
        out.print("", table(["", *titles], rows, f"Less {figures['baseline']}, as 95% intervals"))
