"""`streamrec watch`."""

from typing import Annotated

import typer

from streamrec.errors import SettingsError
from streamrec.pipelines.cli.options import Config, Scheduler
from streamrec.pipelines.terminal import note

Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics. 0 picks a free port.")
]
Host = Annotated[str, typer.Option(help="Where the metrics listen.")]


def watch(
    config: Config, metrics_port: Port = None, metrics_host: Host = "127.0.0.1", scheduler: Scheduler = None
) -> None:
    """Learn events from the files, the inbox and Kafka as they arrive, until SIGTERM or Ctrl-C."""
    from prometheus_client import CollectorRegistry, start_http_server

    from streamrec.pipelines.cluster.signals import stop_on_signal
    from streamrec.settings import read_settings

    settings, stop, registry = read_settings(config), stop_on_signal(), CollectorRegistry()
    if metrics_port is not None:
        try:
            server, _ = start_http_server(metrics_port, metrics_host, registry)
        except OSError as error:
            raise SettingsError(
                f"Cannot listen on {metrics_host} port {metrics_port}: {error.strerror}. Choose another "
                "--metrics-host or --metrics-port."
            ) from None
        note(f"Metrics at http://{metrics_host}:{server.server_port}/metrics")

    from streamrec.pipelines import watching
    from streamrec.pipelines.cluster.connection import connect

    # The worker is a process, so that learning does not take the GIL from fresh events.
    with connect(scheduler=scheduler, processes=True, workers=1) as client:
        note(f"Dask dashboard: {client.dashboard_link}")
        watching.watch(settings, client, stop, registry, config)
