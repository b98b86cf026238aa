"""Logs on a web server and on S3, both on loopback."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import Sizes, sources
from streamrec.storage import Store
from streamrec.storage.backends.s3 import open_s3
from tests.ingestion.shop import HEADER, fates
from tests.s3 import s3  # noqa: F401


@pytest.fixture
def site(shop):
    handler = partial(SimpleHTTPRequestHandler, directory=shop.folder / "logs")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_read_once_and_its_signature_is_not_kept(shop, site):
    shop.write("a b.csv.gz", gzip.compress(f"{HEADER}u,a,1\n".encode()))
    shop.save("b.parquet", pd.DataFrame({"user": ["u"], "item": "b", "time": 2}))
    for signature, events in (("secret", 2), ("other", 0)):
        shop.events["path"] = [f"{site}/a b.csv.gz?signature={signature}", f"{site}/b.parquet"]
        assert fates(shop.ingest()) == (events, 0, 0, 0)
    assert "secret" not in str(sources.names(shop.store, shop.head))


def test_a_missing_url_is_named_without_its_secrets(shop, site):
    shop.events["path"] = f"{site}/none.csv?key=secret"
    with pytest.raises(InputError, match=r"none\.csv.*404") as raised:
        shop.ingest()
    assert "secret" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["logs", "logs/", "logs/**/*.csv", "logs/2017/a.csv"])
def test_logs_on_s3_are_read_in_pieces_and_followed(shop, s3, client, path):  # noqa: F811
    bucket, rows = open_s3(s3.url), [f"u,i{time},{1_700_000_000 + time}\n" for time in range(30)]
    shop.events["path"], shop.store = f"{s3.url}/{path}", Store(f"{s3.url}/logs/store")
    bucket.put("logs/_SUCCESS", b"done")
    bucket.put("logs-old/b.csv", b"not a log")
    for count, new in ((20, 20), (20, 0), (30, 10)):
        bucket.put("logs/2017/a.csv", "".join([HEADER, *rows[:count]]).encode())
        assert fates(shop.ingest(client, sizes=Sizes(100, 10))) == (new, 0, 0, 0)
    assert shop.column("item") == [f"i{time}" for time in range(30)]


@pytest.mark.parametrize("path", ["logs", "logs/*/*.csv"])
def test_folder_keys_on_s3_are_passed_over_and_keys_with_two_slashes_are_read(shop, s3, path):  # noqa: F811
    put = partial(boto3.Session().client("s3").put_object, Bucket=s3.bucket)
    files = {
        "": "",
        "dt=2024-01-01/": "",
        "dt=2024-01-01/a.csv": "u,a,1\n",
        "dt=2024-01-02//b.csv": "u,b,2\n",
    }
    for key, row in files.items():
        put(Key=f"logs/{key}", Body=row and HEADER + row)
    shop.events["path"] = f"{s3.url}/{path}"
    assert fates(shop.ingest()) == (2, 0, 0, 0)
    put(Key="logs/_delta_log/0.json", Body="{}")
    with pytest.raises(InputError, match="Delta table"):
        shop.ingest()
