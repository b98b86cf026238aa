"""How a command that runs until it is stopped hears that it should stop."""

import signal
import threading


def stop_on_signal() -> threading.Event:
    """The first SIGTERM or Ctrl-C sets the event. A second one ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop
