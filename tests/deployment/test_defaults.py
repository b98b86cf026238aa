import json
import os
import sys

import pytest

from tests.processes import until
from tests.serving.shop import write_orders, write_shop

pytestmark = pytest.mark.slow


def test_every_command_listens_on_loopback_only(programs, tmp_path):
    config = write_shop(tmp_path / "shop")
    for day in range(1, 120):  # a smaller log would be fitted without a cluster
        write_orders(config.parent, day)
    commands = [
        ("fit", config),
        ("export", config.parent / "shop.store", "lists.parquet"),
        ("evaluate", config),
        ("watch", config),
        ("serve", config, "--port", 0),
    ]
    for command in commands:
        program, sockets = programs("streamrec", *command), set()

        def done(program=program, sockets=sockets):
            sockets |= program.listening()
            return program.poll() is not None or "Ready at" in program.output or "Watching" in program.output

        until(done, 600)
        sockets |= program.listening()
        program.terminate()
        program.succeeds()
        assert {address for address, _ in sockets} == {"127.0.0.1"}, command


@pytest.mark.skipif(
    "STREAMREC_OTHER_PYTHON" not in os.environ, reason="make test-full sets STREAMREC_OTHER_PYTHON"
)
def test_store_moves_between_python_versions(programs, tmp_path):
    pythons = [sys.executable, os.path.abspath(os.environ["STREAMREC_OTHER_PYTHON"])]
    assert len({programs(python, "--version").succeeds() for python in pythons}) == 2

    def run(python, *arguments):
        return programs(python, "-m", "streamrec", *arguments, folder=tmp_path / "shop").succeeds()

    write_shop(tmp_path / "shop")
    for day, (writer, reader) in enumerate([pythons, pythons[::-1]], start=1):
        write_orders(tmp_path / "shop", day)
        run(writer, "fit", "streamrec.toml")
        run(reader, "verify", "shop.store")
        ours, theirs = (
            json.loads(run(python, "recommend", "shop.store", "--user", "u1", "--json")) for python in pythons
        )
        assert (ours["version"], ours["items"]) == (day, theirs["items"])
        assert ours["scores"] == pytest.approx(theirs["scores"])
