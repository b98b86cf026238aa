"""Programs that a test runs as real processes on loopback. Import the `programs` fixture."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

# A shell starts a background job with Ctrl-C ignored, and the programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def free_port():
    """A port below those that the kernel hands out, so that no socket takes it before its server does."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def until(condition, seconds=120):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


class Program(subprocess.Popen):
    """A command of this Python environment, in a process group of its own, with its output in a file."""

    def __init__(self, command, folder, log, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = {name: value for name, value in os.environ.items() if name != "STREAMREC_API_KEY"}
        environment |= {"PATH": path} | {name: str(value) for name, value in variables.items()}
        self.log = log
        with log.open("w") as output:
            streams = {"stdout": output, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
            super().__init__(list(map(str, command)), cwd=folder, env=environment, process_group=0, **streams)

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, text, seconds=300):
        until(lambda: text in self.output or self.poll() is not None, seconds)
        assert text in self.output, self.output

    def succeeds(self, seconds=600):
        assert self.wait(seconds) == 0, self.output
        return self.output

    def family(self):
        """The process and its descendants."""
        with suppress(psutil.NoSuchProcess):
            return [root := psutil.Process(self.pid), *root.children(recursive=True)]
        return []

    def listening(self):
        """The (address, port) pairs on which the family listens."""
        found = set()
        for process in self.family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                found |= {tuple(end.laddr) for end in process.net_connections() if end.status == "LISTEN"}
        return found

    def kill_family(self):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()


@pytest.fixture
def programs(tmp_path):
    """`programs("streamrec", "fit", ..., folder=..., VARIABLE=...)` starts one; the test's end kills it."""
    started = []

    def start(*command, folder=tmp_path, **variables):
        folder.mkdir(exist_ok=True)
        started.append(Program(command, folder, tmp_path / f"program-{len(started)}.log", **variables))
        return started[-1]

    yield start
    for program in started:
        program.kill_family()
        print(f"$ {' '.join(program.args)}\n{program.output}")
