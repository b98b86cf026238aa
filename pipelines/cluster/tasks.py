"""A job's tasks: on a cluster, or at once in this process where a job is too small to start one."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from streamrec.pipelines.cluster.connection import away_from_serving, connect, has_cluster
from streamrec.pipelines.cluster.progress import show_dashboard

if TYPE_CHECKING:
    from distributed import Client


class Tasks:
    """Calls functions as tasks away from the serving workers, or here if there is no client."""

    def __init__(self, client: "Client | None") -> None:
        self._client, self._options = client, away_from_serving(client) if client else {}

    def submit(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """What `result` takes. It stands for the result in the arguments of a later task."""
        if self._client is None:
            return function(*arguments)
        return self._client.submit(function, *arguments, key=f"{name}-{uuid4().hex}", **self._options)

    def result(self, submitted: Any) -> Any:
        """Wait for a task."""
        return submitted.result() if self._client else submitted

    def run(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Submit a task and wait for it."""
        return self.result(self.submit(name, function, *arguments))


class OnDemand:
    """A job's cluster. `client` is the user's where there is one, and otherwise None until `start`.

    Whatever it opens is left to `opened` to close.
    """

    def __init__(
        self, opened: ExitStack, client: "Client | None", scheduler: str | None, quiet: bool
    ) -> None:
        self._opened, self._wanted, self._quiet = opened, (client, scheduler), quiet
        self.client: Client | None = None
        if has_cluster(client, scheduler):
            self.start()

    def start(self) -> "Client":
        """The client, for work that is worth a local cluster and a dashboard."""
        if self.client is None:
            self.client = self._opened.enter_context(connect(*self._wanted, dashboard=not self._quiet))
            if not self._quiet:
                show_dashboard(self.client.dashboard_link)
        return self.client
