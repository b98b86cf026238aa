from typing import Annotated

import typer

from streamrec.pipelines.cli.options import AsJson, Config, Scheduler
from streamrec.pipelines.terminal import note, say, say_json

Rebuild = Annotated[bool, typer.Option("--rebuild", help="Learn the whole log again under these settings.")]


def fit(
    config: Config, rebuild: Rebuild = False, as_json: AsJson = False, scheduler: Scheduler = None
) -> None:
    """Learn what is new in the log, and commit it to the store."""
    from streamrec.settings import read_settings

    settings = read_settings(config)  # a mistake is named before Dask is imported
    try:
        from streamrec.pipelines.fitting import run_fit

        fitted = run_fit(settings, {}, scheduler=scheduler, rebuild=rebuild)
    except KeyboardInterrupt:
        note("Stopped. The store's last commit is whole; run `fit` again to go on from there.")
        raise typer.Exit(130) from None
    summary = "\n".join(fitted.sentences())
    if as_json:
        note(summary)
        say_json(fitted.to_json())
    else:
        say(summary)
