"""Sees every call to a store in a folder, and fails one of them. It knows only the `Files` protocol.

A crash runs no handler and leaves nothing but the files. So the crashes of a whole run are the images of the
folder before and after each call, and one run gives them all.
"""

import os
import re
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from streamrec.storage import Unavailable
from streamrec.storage.backends import holding
from streamrec.storage.backends.local import Files, Folder

# `each` only makes the calls that it is given.
METHODS = [
    name for name in vars(Files) if callable(getattr(Files, name)) and name[0] != "_" and name != "each"
]

_TIME_OR_RANDOM = re.compile(r"-\d{8}T[\d.]+|[-._][0-9a-f]{8,}|\.\d{6}$")


class Call(NamedTuple):
    """A call, named so that another run of the job has it too, in whatever order its threads go."""

    method: str
    key: str  # without times and random digits
    occurrence: int


class Step(NamedTuple):
    """A call of the unbroken run, and the images around it."""

    call: Call
    before: dict
    after: dict


def image_of(root):
    """The content of each file by its path, and None for each folder."""
    image = {}
    for folder, _, names in os.walk(root):
        image[folder] = None
        for path in (os.path.join(folder, name) for name in names):
            with open(path, "rb") as file:
                image[path] = file.read()
    return image


def restore(root, image):
    """Make a folder what it was when an image was taken."""
    present = image_of(root)
    for path in sorted(present.keys() - image.keys(), reverse=True):
        os.rmdir(path) if present[path] is None else os.remove(path)
    for path, content in sorted(image.items()):
        if content is None:
            os.makedirs(path, exist_ok=True)
        elif content != present.get(path):
            with open(path, "wb") as file:
                file.write(content)


def torn(step):
    """The image in the midst of a call: half of its files are gone or written, and the next is cut short."""
    image = {path: None for path, content in step.after.items() if content is None} | step.before
    removed = sorted(path for path in step.before.keys() - step.after.keys() if step.before[path] is not None)
    for path in removed[: len(removed) // 2]:
        del image[path]
    if added := sorted(step.after.keys() - image.keys()):
        *whole, cut = added[: len(added) // 2 + 1]
        image |= {path: step.after[path] for path in whole}
        image[cut] = step.after[cut][: len(step.after[cut]) // 2]
    return image


@contextmanager
def intercepting(root, around):
    """Send each call to the store at `root` through `around(call, proceed)`, one thread at a time."""
    lock, seen = threading.RLock(), Counter()

    def wrapped(name, method):
        def intercepted(files, *arguments, **options):
            def proceed():
                return method(files, *arguments, **options)

            if files.root != root:
                return proceed()
            with lock:
                key = _plain_key(arguments[0])
                seen[name, key] += 1
                return around(Call(name, key, seen[name, key]), proceed)

        return intercepted

    with ExitStack() as patches:
        for name in METHODS:
            patches.enter_context(patch.object(Folder, name, wrapped(name, getattr(Folder, name))))
        # As on a network disk, where users' state is fetched by a call, and not opened in place.
        patches.enter_context(patch.object(holding, "_OWN_DISKS", ()))
        yield


def _plain_key(given):
    key = given if isinstance(given, str) else max(given, default="")
    return _TIME_OR_RANDOM.sub("", key)


@contextmanager
def recording(root):
    """Yields a list, which gets a `Step` for each call."""
    steps, images = [], [image_of(root)]

    def present_image():
        if (image := image_of(root)) != images[-1]:
            images.append(image)
        return images[-1]

    def record(call, proceed):
        before = present_image()  # `create` makes calls of its own, and links a file between them
        result = proceed()
        steps.append(Step(call, before, present_image()))
        return result

    with intercepting(root, record):
        yield steps


@contextmanager
def failing(root, target, after_its_effect):
    """Fail one call with the error of a disk or a bucket. Yields an event, which is set if the call came."""
    reached = threading.Event()

    def fail(call, proceed):
        if call != target:
            return proceed()
        reached.set()
        if after_its_effect:
            proceed()
        raise Unavailable(f"The store refused {call}.")

    with intercepting(root, fail):
        yield reached
