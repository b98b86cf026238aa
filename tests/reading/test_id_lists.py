"""The files of ids that `forget` and `export` take."""

import gzip

import pytest

from streamrec.errors import InputError
from streamrec.pipelines.reading.id_lists import read_ids


@pytest.mark.parametrize(
    "content",
    [
        b"42\nbob\n",
        gzip.compress(b"42\nbob\n", mtime=0),
        b'\xef\xbb\xbf"42"\r\n"bob"\r\n',
        b"user,city\n42.0,Ulm\nbob,Bath\n",
        b"user;city\n42,0;Ulm\nbob;Bath\n",
    ],
)
def test_ids_come_out_as_the_log_spells_them(tmp_path, content):
    (path := tmp_path / "ids.csv").write_bytes(content)
    assert read_ids(path, "user") == ["42", "bob"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ann\nbob\n".encode("utf-16"), "not text in UTF-8"),
        ("user,city\nzoé,Ulm\n".encode("cp1252"), "not text in UTF-8"),
        (b'"ann\nbob\n', "one id on each line"),
    ],
)
def test_a_file_that_could_hide_an_id_is_refused(tmp_path, content, message):
    (path := tmp_path / "ids.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_ids(path, "user")
