"""A job's first run on a machine: it says that it compiles, and a second process does half of that."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from subprocess import DEVNULL, Popen

from dask.system import CPU_COUNT
from numba.core import event

from streamrec.jit.cache import cache_folder
from streamrec.pipelines.terminal import note

# Learning needs the largest kernel, which this leaves in the cache while the job reads.
_HELPER = sys.executable, "-P", "-c", "from streamrec import examples; examples.model()"


class _FirstCompilation(event.Listener):
    def __init__(self, opened: ExitStack, quiet: bool) -> None:
        self._opened, self._quiet, self._seen = opened, quiet, False

    def on_start(self, _: event.Event) -> None:
        if self._seen:
            return
        self._seen = True
        if not self._quiet:
            note("Compiling code for this machine, which later runs reuse.")
        if CPU_COUNT > 1 and os.access(cache_folder(), os.W_OK):
            helper = Popen(_HELPER, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            self._opened.callback(self._opened.enter_context(helper).kill)

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def compiling_aside(quiet: bool) -> Iterator[None]:
    """Watch for a kernel that is not in the cache, while a job lasts."""
    with ExitStack() as opened, event.install_listener("numba:compile", _FirstCompilation(opened, quiet)):
        yield
