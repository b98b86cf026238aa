"""Named bytes under a prefix of an S3 bucket."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from streamrec.storage.backends.faults import Unavailable
from streamrec.storage.backends.local import Result

# A request is tried again for this long, which rides out a server's restart.
PATIENCE = timedelta(seconds=30)

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")  # the first that is set counts


def endpoint() -> str:
    """The server that the environment names. Empty for Amazon's."""
    return next(filter(None, map(os.environ.get, _ENDPOINTS)), "")


def open_s3(url: str) -> S3Store:
    """A client for `s3://bucket/prefix`, set up by the usual `AWS_*` environment variables."""
    server = endpoint()
    retries: Any = {"max_retries": 100, "retry_timeout": PATIENCE}
    retries["backoff"] = {"init_backoff": PATIENCE / 300, "max_backoff": PATIENCE / 15, "base": 2}
    options: Any = {"allow_http": True} if server.startswith("http://") else None
    config: Any = {"endpoint": server} if server else None
    return S3Store.from_url(url, config=config, retry_config=retries, client_options=options)


class Bucket:
    """`local.Files` on S3. The server must honour `If-None-Match`."""

    echo_seconds = 3 * PATIENCE.total_seconds()  # for conflicts, for failures, and for the last try

    def __init__(self, url: str) -> None:
        self.url = url
        with self._explained("open"):
            self.client = open_s3(url)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return bytes(self.client.get(key, options={"range": span} if span else None).bytes())
        return None

    def put(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        with self._explained("write to"):
            self.each(lambda key: self.client.put(key, files[key], use_multipart=False), list(files))

    def create(self, key: str, data: bytes) -> bool:
        pause, deadline = PATIENCE.total_seconds() / 300, time.monotonic() + PATIENCE.total_seconds()
        with self._explained("write to"):
            while time.monotonic() < deadline:
                with suppress(AlreadyExistsError):
                    self.client.put(key, data, mode="create")
                    return True
                # A request whose answer was lost is sent again, and then meets its own file.
                if (found := self.get(key)) is not None:
                    return found == data
                # The refusal was a 409, ConditionalRequestConflict: it wrote nothing, and AWS says to retry.
                time.sleep(pause := min(2 * pause, PATIENCE.total_seconds() / 15))
            raise OSError(f"the server keeps reporting a conflict over {key}")

    def names(self, folder: str) -> list[str]:
        with self._explained("read"):
            found = self.client.list_with_delimiter(folder)
        paths = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def delete(self, key: str) -> None:
        with self._explained("write to"):
            self.client.delete([file["path"] for file in self.client.list(key).collect()] or key)

    def each(self, call: Callable[[str], Result], keys: Sequence[str]) -> list[Result]:
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(call, keys))

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = re.sub(r"\s+", " ", str(error).partition("Debug source")[0]).strip()
            raise Unavailable(
                f"Cannot {verb} the store {self.url}: {cause}. Nothing committed is lost. Check the "
                "bucket, the network and the AWS_* environment variables, and run again."
            ) from None
