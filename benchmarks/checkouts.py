"""Running a checkout's code in new processes, and what that costs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_SAMPLING_SECONDS = 0.02


class Cost(NamedTuple):
    seconds: float
    processor: float  # seconds, with those of child processes
    memory: int  # bytes: the peak of all processes' resident memory together
    printed: str


class Checkout:
    """Runs one checkout's code in a folder of its own, which starts as a copy of `inputs / "settings"`."""

    def __init__(self, code: Path, folder: Path, inputs: Path) -> None:
        self.code, self.folder = code, folder
        self._variables = {name: value for name, value in os.environ.items() if "DONTWRITE" not in name}
        self._variables["PYTHONPATH"] = str(code)
        self._variables.setdefault("PYTHONPYCACHEPREFIX", str(inputs / "bytecode"))  # as an install has it
        shutil.copytree(inputs / "settings", folder)

    def python(self, *words: str, **variables: str) -> Cost:
        """Run Python. Linux counts the caller's memory into a child's peak, so the caller must be small."""
        with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
            began, memory = time.perf_counter(), 0
            process = subprocess.Popen(
                [sys.executable, *words],
                cwd=self.folder,
                env=self._variables | variables,
                stdout=printed,
                stderr=errors,
            )
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                memory = max(memory, _resident(process.pid))
                time.sleep(_SAMPLING_SECONDS)
            seconds, (_, process.returncode, usage) = time.perf_counter() - began, ended
            printed.seek(0)
            errors.seek(0)
            assert not process.returncode, errors.read()
            memory = max(memory, 1024 * usage.ru_maxrss)  # one process's peak may fall between two samples
            return Cost(seconds, usage.ru_utime + usage.ru_stime, memory, printed.read())

    def command(self, *words: str, without: str = "", **variables: str) -> Cost:
        """Run a command of streamrec, after deleting the store that it is to do `without`."""
        if without:
            shutil.rmtree(self.folder / without, ignore_errors=True)
        return self.python("-m", "streamrec", *words, **variables)


def this_and(other: Path, inputs: Path) -> list[Checkout]:
    """This checkout and another."""
    codes = {"this": Path(__file__).parents[1], "other": other}
    return [Checkout(code.resolve(), inputs / name, inputs) for name, code in codes.items()]


def _resident(pid: int) -> int:
    """The memory of a process and its descendants. psutil's `children` would read every process's parent."""
    with suppress(psutil.Error, OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for listed in lists for child in listed.read_text().split()]
        return psutil.Process(pid).memory_info().rss + sum(map(_resident, children))
    return 0
