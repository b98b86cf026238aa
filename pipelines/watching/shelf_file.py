"""The shelves and experiments of a settings file that may be edited while a job runs."""

import os
import time
from typing import Any

from streamrec.errors import SettingsError
from streamrec.settings import Settings, read_settings

LOOK_SECONDS = 0.25  # a file must stay the same for this long, or an editor may still be writing it


class ShelfFile:
    """`shelves` are the file's last good ones, and `problem` says why its present ones are not."""

    def __init__(self, path: str | os.PathLike[str], settings: Settings) -> None:
        self.path, self.problem = os.path.abspath(path), ""
        self.shelves = settings.shelving()
        self._seen, self._looked = self._stamp(), 0.0
        self._read: tuple[Any, ...] = ()  # it may have changed since `settings` were read

    def look(self) -> None:
        """Read the file again if it has changed and settled."""
        if (now := time.monotonic()) < self._looked + LOOK_SECONDS:
            return
        before, self._seen, self._looked = self._seen, self._stamp(), now
        if before == self._seen != self._read:
            self._read = self._seen
            try:
                self.shelves, self.problem = read_settings(self.path).shelving(), ""
            except SettingsError as error:
                self.problem = str(error)

    def _stamp(self) -> tuple[Any, ...]:
        try:
            found = os.stat(self.path)
        except OSError as error:
            return (error.errno,)
        return found.st_ino, found.st_size, found.st_ctime_ns
