"""Inputs with which fuzzing once found a fault."""

import io
import shutil
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import streamrec
from streamrec.conditions import read_conditions
from streamrec.errors import InputError, RequestError, StoreError
from streamrec.pipelines.cli.init.proposals import propose
from streamrec.rows import check_profiles, id_text
from streamrec.storage import Store, exposures
from tests.fuzzing.stores import show_page, whole_store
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


def test_a_zip_archive_of_an_unknown_version_is_refused(tmp_path):
    member = zipfile.ZipInfo("log.csv")
    member.extract_version = 118
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as file:
        file.writestr(member, TEXTS[0])
    with pytest.raises(InputError, match="does not open"):
        read_file(tmp_path / "log.zip", settings_with(), 1000)


def test_a_parquet_file_whose_names_are_not_text_is_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table({"user": ["u"]}), path := tmp_path / "log", store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"user", b"us\xc3r"))
    with pytest.raises(InputError, match="does not open as Parquet"):
        read_file(path, settings_with(), 1000)


def test_a_damaged_note_of_an_experiment_is_reported_and_replaced_when_it_is_next_shown(tmp_path):
    store = Store(shutil.copytree(whole_store()[0], tmp_path / "store"))
    (note,) = (tmp_path / "store/exposures/experiments").glob("*.json")
    note.write_bytes(note.read_bytes()[:-9])
    with pytest.raises(StoreError, match="is damaged"):
        exposures.last_shown(store)
    show_page(streamrec.load(store.location))
    assert list(exposures.last_shown(store)) == ["trial"]


def test_a_small_number_beside_one_date_is_no_time():
    assert check_rows(settings_with(), time=["2024-01-01", "22"]).counts.rejected == 1
