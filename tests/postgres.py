"""A real PostgreSQL on loopback, which wants a password. Import the `postgres` fixture."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.processes import free_port

PASSWORD = "s3cr@t/w0rd"


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.address = f"postgresql://shop@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text(PASSWORD)
        self._owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        if self._owner:
            shutil.chown(folder, self._owner)
        self._run(
            "initdb", "-U", "shop", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync"
        )

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def connect(self, autocommit=True):
        from adbc_driver_postgresql import dbapi

        return dbapi.connect(self.address, autocommit=autocommit)

    def execute(self, *statements):
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.executescript(statement)

    def _run(self, program, *arguments):
        command = [shutil.which(program), "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._owner, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def postgres(monkeypatch):
    """A running server, whose password is in PGPASSWORD."""
    if not shutil.which("initdb"):
        pytest.skip("needs PostgreSQL: micromamba create -p DIR -c conda-forge postgresql")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
