"""Files without a header, zip archives, JSON arrays, and tables whose ids miss the log's."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.pipelines.reading.formats.json_arrays import as_lines
from tests.ingestion.shop import HEADER, TINY, Shop, fates

ROWS = [{"user": "u", "item": item, "time": time} for time, item in enumerate(["a", 'b"],\n{', "Größe"])]


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize(
    "name", ["orders.csv", "orders.parquet", "orders.xlsx", "orders.jsonl", "orders.dat"]
)
def test_a_zip_of_one_table_reads_as_that_table(shop, name):
    path = shop.save(name, pd.DataFrame(ROWS))
    files = {"shop/": "", f"shop/{name}": path.read_bytes(), f"__MACOSX/shop/._{name}": "x", ".DS_Store": "x"}
    path.unlink()
    assert shop.load(zipped(files | ({} if ".dat" in name else {"README.txt": "x"})), "log.zip") == (
        3,
        0,
        0,
        0,
    )
    assert shop.column("item") == [row["item"] for row in ROWS]


def test_a_zip_of_several_tables_or_half_a_zip_is_refused(shop):
    with pytest.raises(InputError, match=r"zip archive of 2 tables: a\.csv, b\.csv"):
        shop.load(zipped({"a.csv": HEADER, "b.csv": HEADER}), "log.zip")
    with pytest.raises(InputError, match="cut short"):
        shop.load(zipped({"a.csv": HEADER})[:-9], "log.zip")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, b"\xef\xbb\xbf".__add__])
def test_a_json_array_reads_as_its_objects_and_may_grow(shop, indent, pack):
    for rows, expected in (([], None), (ROWS[:2], (2, 0, 0, 0)), ([*ROWS, 17], (1, 1, 0, 0))):
        shop.write("log.json", pack(json.dumps(rows, indent=indent, ensure_ascii=False).encode()))
        assert fates(shop.ingest(sizes=TINY, settle=0)) == (expected or (0, 0, 0, 0))
    assert shop.column("item") == [row["item"] for row in ROWS]
    assert shop.column("line", "rejected") == [4]


def test_an_array_gives_the_same_lines_wherever_its_chunks_end():
    text = json.dumps([*ROWS, 1234, {}], ensure_ascii=False).encode()
    for size in range(1, 12):
        lines = b"".join(as_lines(text[start : start + size] for start in range(0, len(text), size)))
        assert list(map(json.loads, lines.splitlines())) == [*ROWS, 1234, {}]


def test_a_json_array_that_breaks_off_waits_or_is_refused(shop):
    path = shop.write("log.json", json.dumps(ROWS)[:-9])
    assert shop.ingest(settle=60).waiting == [str(path)]
    with pytest.raises(InputError, match=r"not a whole JSON array.*element 3"):
        shop.ingest()


@pytest.mark.parametrize(
    ("logged", "listed", "cause"),
    [
        ("0{}", "{}", "has '100' for '0100'.*leading zeros"),
        ("{}", "00{}", "leading zeros"),
        ("sku-{}", "SKU-{}", "differ in case"),
        ("{}", "variant {}", r"Set items\.id"),
    ],
)
def test_a_catalogue_whose_ids_miss_the_logs_fails_with_the_cause(tmp_path, logged, listed, cause):
    shop, numbers = (
        Shop(tmp_path, {"path": tmp_path / "items.csv", "attributes": "kind"}, time_format="unix"),
        range(100, 112),
    )
    pd.DataFrame({"item": map(listed.format, numbers), "kind": "k"}).to_csv(tmp_path / "items.csv")
    shop.write("log.csv", HEADER + "".join(f"u,{logged.format(number)},1\n" for number in numbers))
    with pytest.raises(InputError, match=f"12 of the log's 12 items are not in.*{cause}"):
        shop.ingest()
    assert not shop.head.version
    pd.DataFrame({"item": [logged.format(100)], "kind": "k"}).to_csv(tmp_path / "items.csv")
    assert fates(shop.ingest()) == (12, 0, 0, 0)


@pytest.mark.parametrize("top", ["", "\ufeff", "Export\nUSER;x;time;item;more\n"])
def test_a_file_without_a_header_keeps_its_first_row_and_may_grow(tmp_path, top):
    shop = Shop(tmp_path, columns=["user", "", "time", "item"])
    assert shop.load(top + "u;1,5;1;a;0\nu;2,5;2;b;0\n", "clicks.dat") == (2, 0, 0, 0)
    shop.append("clicks.dat", "u;1;3;c;0\nu;1;4\n")
    assert fates(shop.ingest()) == (1, 1, 0, 0)
    assert (shop.column("item"), shop.column("line", "rejected")) == (list("abc"), [4 + top.count("\n")])


def test_columns_serve_a_sheet_and_must_fit_a_file(tmp_path):
    shop = Shop(tmp_path, columns=["user", "item", "time"])
    pd.DataFrame(ROWS).to_excel(tmp_path / "logs/log.xlsx", header=False, index=False)
    assert fates(shop.ingest()) == (3, 0, 0, 0)
    with pytest.raises(InputError, match=r"has 2 columns, but events\.columns names 3"):
        shop.load("u,a\n")
