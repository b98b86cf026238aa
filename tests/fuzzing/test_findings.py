"""Inputs with which fuzzing once found a fault."""

import io
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from streamrec.conditions import read_conditions
from streamrec.errors import InputError, RequestError
from streamrec.pipelines.cli.init.proposals import propose
from streamrec.rows import check_profiles, id_text
from tests.fuzzing.targets import EXPORTS, TEXTS, check_rows, read_file, settings_with


def test_a_signalling_nan_is_no_value():
    assert id_text(Decimal("sNaN")) == ""
    with pytest.raises(RequestError, match="takes a value"):
        read_conditions("where", {"price": Decimal("sNaN")})


@pytest.mark.parametrize("kind", ["m8[s]", "M8[s]"])
def test_a_time_beyond_pythons_range_rejects_its_row(kind):
    cells = np.array([2**62], kind)
    assert check_rows(settings_with(time=["time", "clock"]), clock=cells).counts.rejected == 1


@pytest.mark.filterwarnings("error")
def test_a_list_of_numbers_that_overflow_is_an_attribute():
    items = pa.table({"item": ["a"], "sizes": ["[1e999, 1e999, 1e999, 1e999, 1e999, 1e999, 1e999, 1e999]"]})
    assert len(check_profiles(items, settings_with({"attributes": "sizes"}), "items").profiles) == 1


def test_a_zip_archive_that_lacks_its_middle_is_refused(tmp_path):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("log.csv", TEXTS[0])
    (tmp_path / "log.zip").write_bytes(archive.getvalue()[:50] + archive.getvalue()[100:])
    with pytest.raises(InputError, match="not a whole zip file"):
        read_file(tmp_path / "log.zip", settings_with(), 1000)


def test_init_passes_over_a_key_with_half_a_character(tmp_path):
    (tmp_path / "log.json").write_text(EXPORTS[1].replace('"event"', '"\\ud800": 1, "event"', 1))
    assert 'user = "userId"' in propose(str(tmp_path / "log.json"), tmp_path / "out.toml", {}).text()
