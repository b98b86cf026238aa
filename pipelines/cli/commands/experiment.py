from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.options import AsJson, Scheduler, StoreOrConfig
from streamrec.pipelines.cli.reports import ReportPath, publish
from streamrec.pipelines.terminal import out, say, table

_FORMS = {"conversion": ".2%", "purchases": ".3f", "amount": ".2f", "taken": ".2%"}
_TITLES = {"purchases": "purchases a user", "amount": "amount a user", "taken": "shown items taken"}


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
    for sentence in (figures["verdict"], *figures["warnings"]):
        say(sentence)
    if not figures["users"]:
        return
    arms = figures["arms"]
    forms = {figure: form for figure, form in _FORMS.items() if figure != "amount" or figures["has_amount"]}
    titles = [_TITLES.get(figure, figure) for figure in forms]
    rows = (
        [
            name,
            f"{arm['users']:,}",
            *("-" if arm[f] is None else format(arm[f], form) for f, form in forms.items()),
        ]
        for name, arm in arms.items()
    )
    out.print("", table(["", "users", *titles], rows, f"Since {figures['since']}"))
    rows = (
        [name, arm["outcome"], *(_range(arm["differences"][figure], form) for figure, form in forms.items())]
        for name, arm in list(arms.items())[1:]
    )
    out.print("", table(["", "outcome", *titles], rows, f"Less {figures['baseline']}, as 95% intervals"))


def _range(gap: dict[str, float] | None, form: str) -> str:
    return f"{gap['low']:+{form}} to {gap['high']:+{form}}" if gap else "-"
