"""Several hosts on one machine, each with a network and a disk of its own.

They lie inside a new user, network and process namespace, which has no way out and takes every process with
it when it ends. So the machine's own network never changes, and the addresses here exist nowhere else.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

_INSIDE = "STREAMREC_TEST_NAMESPACE"
_ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_TRIAL = "ip link add hub type bridge && ip link add way type veth && mount -t tmpfs disk /tmp"
_SUBNET = "10.77.0"


def is_isolated():
    return _INSIDE in os.environ


def run_isolated(request):
    """Run a test again, in namespaces of its own."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs Linux with unshare, nsenter and ip: the packages util-linux and iproute2")
    if (tried := subprocess.run([*_ISOLATED, "sh", "-c", _TRIAL], capture_output=True, text=True)).returncode:
        pytest.skip(f"network namespaces cannot be made here: {tried.stderr.strip()}")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    folder = request.getfixturevalue("tmp_path") / "inside"
    test = [sys.executable, "-m", "pytest", "-qs", "-m", "slow", f"--basetemp={folder}", request.node.nodeid]
    options = {"cwd": request.config.rootpath, "env": environment | {_INSIDE: "1"}}
    assert subprocess.run([*_ISOLATED, *test], **options).returncode == 0


def _ip(*commands, enter=()):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    """A bridge that joins the hosts and the test. Each host has an empty disk in the place of `folder`."""

    def __init__(self, programs, folder):
        assert is_isolated()
        self._programs, self._folder, self._count = programs, folder, 1
        _ip("link set lo up", "link add hub type bridge", "link set hub address 02:00:00:00:00:01")
        _ip(f"address add {_SUBNET}.1/24 dev hub", "link set hub up")

    def add_host(self, name):
        self._count += 1
        return Host(self._programs, self._folder, name, f"{_SUBNET}.{self._count}")


class Host:
    """Its working folder and its temporary files are on its own disk, which the test reaches as `disk`.

    Like the hosts of one image, all have the same installed programs and compiled kernels.
    """

    def __init__(self, programs, folder, name, address):
        self.address, self._programs, self._folder, self._link = address, programs, folder, f"to-{name}"
        script = 'mount -t tmpfs disk "$0" && echo mounted && exec sleep infinity'
        holder = programs("unshare", "--net", "--mount", "sh", "-c", script, folder)
        holder.wait_for("mounted")
        self.disk = Path(f"/proc/{holder.pid}/root{folder}")
        self.enter_network = ["nsenter", "--target", str(holder.pid), "--net"]
        _ip(f"link add {self._link} type veth peer name eth0 netns {holder.pid}")
        _ip(f"link set {self._link} master hub up")
        _ip(
            "link set lo up",
            f"address add {address}/24 dev eth0",
            "link set eth0 up",
            enter=self.enter_network,
        )

    def run(self, *command, **variables):
        """Start a program in the host's own folder."""
        enter = [*self.enter_network, "--mount", "env", "--chdir", self._folder]
        return self._programs(*enter, *command, TMPDIR=self._folder, **variables)

    @contextmanager
    def silent(self):
        """Every packet to or from the host is lost meanwhile. Its programs go on, and nobody is told."""
        _ip(f"link set {self._link} nomaster")
        try:
            yield
        finally:
            _ip(f"link set {self._link} master hub")
