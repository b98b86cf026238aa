import subprocess
import sys

INTERRUPTED = """
import signal
from streamrec.pipelines.cluster.signals import stop_on_signal

stop = stop_on_signal()
with stop._cond:  # as in the midst of stop.wait()
    signal.raise_signal(signal.SIGTERM)
print(stop.wait(30))
"""


def test_a_signal_that_interrupts_the_wait_for_it_is_heard():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True, timeout=60) == "True\n"
