"""S3 servers of the tests' own, which keep their data over a restart. Import the `s3` fixture."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.processes import free_port, until

KEY = "dummy"


class Server:
    """`url` is an empty bucket, and `environment` points a process at the server."""

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.port, self.bucket = folder, free_port(), f"test-{uuid.uuid4().hex}"
        self.url = f"s3://{self.bucket}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def takes_writes(self):
        options = Config(retries={"max_attempts": 0}, read_timeout=10)
        client = boto3.Session().client(
            "s3", endpoint_url=self.environment["AWS_ENDPOINT_URL"], config=options
        )
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):
                client.create_bucket(Bucket=self.bucket)
            client.put_object(Bucket=self.bucket, Key="probe", Body=bytes(10_000))
            return client.delete_object(Bucket=self.bucket, Key="probe")


class Moto(Server):
    def start(self):
        from moto.server import ThreadedMotoServer

        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()
        until(self.takes_writes)

    def stop(self):
        self.server.stop()


class Seaweed(Server):
    """`enter` is a command that runs the server in the network namespace of another `host`."""

    @staticmethod
    def require():
        if not shutil.which("weed"):
            pytest.skip("needs SeaweedFS: micromamba create -p DIR -c conda-forge seaweedfs")

    def __init__(self, folder, host="127.0.0.1", enter=()):
        super().__init__(folder, host)
        self.require()
        self.enter = enter
        keys = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]}
        (folder / "keys.json").write_text(json.dumps({"identities": [keys]}))
        self.options = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": host}
        self.options |= {"s3.port.iceberg": 0, "master.telemetry": "false", "s3.config": folder / "keys.json"}
        self.options |= {"master.volumeSizeLimitMB": 64, "volume.max": 50, "s3.port": self.port}
        for port in ("master.port", "volume.port", "filer.port"):
            self.options |= {port: free_port(), f"{port}.grpc": free_port()}
        self.options["s3.port.grpc"] = free_port()

    def start(self):
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in self.options.items())]
        with (self.folder / "weed.log").open("a") as log:
            self.process = subprocess.Popen([*self.enter, *command], cwd=self.folder, stdout=log, stderr=log)
        until(self.takes_writes)

    def stop(self):
        self.process.kill()
        self.process.wait()


def s3_variables(server, monkeypatch):
    """Point this process and its children at a server, and at no other."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def s3(request, tmp_path_factory, monkeypatch):
    """A running server, by default moto's, at which this process and its children point."""
    server = getattr(request, "param", Moto)(tmp_path_factory.mktemp("s3"))
    s3_variables(server, monkeypatch)
    try:
        server.start()
        yield server
    finally:
        server.stop()
