"""Users' files on S3. The store's client, obstore, can neither list nor read a key that holds `//`."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from botocore.exceptions import ClientError


def split_s3(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def list_keys(bucket: str, folder: str) -> Iterator[tuple[str, int, str]]:
    """The key, size and ETag of each file below a folder, or else of the file with that key."""
    prefix = f"{folder}/" if folder else ""
    pages = _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    found = [each for page in pages for each in page.get("Contents", ())]
    yield from ((each["Key"], each["Size"], each["ETag"]) for each in found if not each["Key"].endswith("/"))
    try:
        if folder and not found:
            head = _client().head_object(Bucket=bucket, Key=folder)
            yield folder, head["ContentLength"], head["ETag"]
    except ClientError as error:
        if error.response["Error"]["Code"] != "404":
            raise


def open_key(url: str) -> tuple[int, Callable[[int, int], bytes]]:
    """A file's size, and a function from an offset and a size to its bytes, which fails if it changes."""
    named = dict(zip(("Bucket", "Key"), split_s3(url)))
    head = _client().head_object(**named)

    def fetch(start: int, size: int) -> bytes:
        span = f"bytes={start}-{start + size - 1}"
        return _client().get_object(**named, Range=span, IfMatch=head["ETag"])["Body"].read()

    return head["ContentLength"], fetch


def _client() -> Any:
    return _client_for(frozenset(pair for pair in os.environ.items() if pair[0].startswith("AWS_")))


@lru_cache(maxsize=1)
def _client_for(variables: frozenset[tuple[str, str]]) -> Any:
    from botocore import UNSIGNED, config, session

    given = dict(variables)  # botocore reads the others itself
    signature = UNSIGNED if given.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1") else None
    return session.Session().create_client(
        "s3",
        given.get("AWS_REGION"),
        endpoint_url=given.get("AWS_ENDPOINT"),
        config=config.Config(signature_version=signature, retries={"mode": "standard", "max_attempts": 6}),
    )
