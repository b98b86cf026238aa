"""Running one seed of a target."""

import random
import time

from streamrec.errors import StreamrecError

_MOST_SECONDS = 2  # of processor time. A usual input takes milliseconds


def run(target, seed):
    """Raise unless the seed's input gives a value or a `StreamrecError`, quickly."""
    for _ in range(2):  # the first run may have imported modules and compiled kernels
        began = time.process_time()
        try:
            target(random.Random(seed))
        except StreamrecError as error:
            assert str(error).encode()  # a terminal can print it
        if time.process_time() - began < _MOST_SECONDS:
            return
    raise TimeoutError(f"it took over {_MOST_SECONDS} seconds")
