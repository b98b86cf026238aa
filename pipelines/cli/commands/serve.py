from pathlib import Path
from typing import Annotated

import typer

from streamrec.errors import SettingsError
from streamrec.pipelines.cli.options import Scheduler


def serve(
    target: Annotated[str, typer.Argument(metavar="STORE|CONFIG", help="A store, or its settings file.")],
    host: Annotated[str, typer.Option(help="Any but loopback needs STREAMREC_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    replicas: Annotated[int, typer.Option(min=1, help="How many copies of the model answer.")] = 1,
    watch: Annotated[bool, typer.Option("--watch", help="Also learn new events as they arrive.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Start before the store's first commit.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Serve lists over HTTP, with a page to try them at /."""
    from streamrec.pipelines.serving.server import run_server
    from streamrec.settings import read_settings
    from streamrec.storage import Store
    from streamrec.storage.stored_settings import settings_of

    config = target if Path(target).is_file() or target.endswith(".toml") else None
    if config:
        settings = read_settings(target)
        if settings.events.path and not (watch or wait):
            Store(settings.store).head()
    elif watch or wait:
        raise SettingsError(f"--watch and --wait need the settings file, and {target} is not one.")
    else:
        store = Store(target)
        settings = settings_of(store, store.head())
    run_server(settings, config, host, port, replicas, watch, scheduler)
