from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.options import AsJson, Config, Scheduler
from streamrec.pipelines.cli.reports import ReportPath, publish
from streamrec.pipelines.terminal import out, say, table

Cut = Annotated[
    str | None,
    typer.Option(metavar="DATE", help="Score from here on. Default: the last tenth to quarter of the log."),
]
Rivals = Annotated[
    list[str] | None,
    typer.Option(
        "--rival", metavar="CONFIG", help="Other settings to score on the same baskets; may repeat."
    ),
]

_COLUMNS = {
    "ndcg@10": "NDCG",
    "recall@10": "recall",
    "precision@10": "precision",
    "hit_rate@10": "hit rate",
    "mrr@10": "MRR",
}


def evaluate(
    config: Config,
    cut: Cut = None,
    rivals: Rivals = None,
    report: ReportPath = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
) -> None:
    """Replay the log, and compare streamrec with simple rules. The store does not change."""
    from streamrec.settings import read_settings

    settings = read_settings(config)
    models = {path: read_settings(path) for path in rivals or ()}
    from streamrec.pipelines import evaluation
    from streamrec.pipelines.cluster.connection import connect

    with connect(scheduler=scheduler) as client:
        result = evaluation.evaluate(settings, client=client, cut=cut, models=models)
    publish(result, _show, as_json, report)


def _show(figures: dict[str, Any]) -> None:
    models, scored = figures["models"], figures["scored"]

    def show(title: str, header: list[str], cells: dict[str, list[float | None]]) -> None:
        rows = ([model, *("-" if v is None else f"{v:.4f}" for v in row)] for model, row in cells.items())
        out.print("", table(["", *header], rows, title))

    for sentence in (
        figures["verdict"],
        figures["summary"],
        figures["summary_new"],
        *figures["rules_ahead"],
        *figures["own_models"].values(),
    ):
        say(sentence)
    say(f"Items new to the user: {figures['verdict_new']}")
    cut = f"{figures['cut']} {figures['timezone']}"
    say(f"Cut at {cut}; {scored['baskets']:,} baskets of {scored['users']:,} returning users.")
    for caveat in figures["caveats"]:
        say(caveat)
    for title, suffix in (("All items, lists of ten", ""), ("New items", "_new")):
        cells = {model: [row[name + suffix] for name in _COLUMNS] for model, row in models.items()}
        show(title, list(_COLUMNS.values()), cells)
    if carts := figures["carts"]:
        names = [name + suffix for suffix in ("", "_guest") for name in ("ndcg@10", "hit_rate@10")]
        cells = {model: [row[name] for name in names] for model, row in carts["models"].items()}
        show("Completing carts", ["NDCG", "hit rate", "NDCG as a guest", "hit rate as a guest"], cells)
    cells = {model: [row["coverage"], row["popularity_bias"]] for model, row in models.items()}
    show("Spread over the catalogue", ["coverage", "popularity bias"], cells)
    segments = figures["segments"]
    cells = {model: [segment["models"][model]["ndcg@10"] for segment in segments] for model in models}
    show("NDCG by the user's earlier baskets", [segment["history"] for segment in segments], cells)
