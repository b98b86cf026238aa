"""Files as people really save them."""

import csv
import gzip
import io
from itertools import accumulate

import dask.dataframe as dd
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import Sizes, ingest
from streamrec.pipelines.reading.formats.boundaries import find_rows
from streamrec.pipelines.reading.formats.dialects import find_layout
from tests.ingestion.shop import HEADER, TINY, Shop, fates

CLEAN = "user,item,time,n\nu1,Größe,1,2\nu2,b,2,1\nu1,c,3,5\n"
ROWS = [("u1", "Größe"), ("u2", "b"), ("u1", "c")]
HEAD, BODY = CLEAN.split("\n", 1)
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())

DIALECTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + QUOTED,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "empty rows": "\n\n" + CLEAN.replace("\nu2", '\n\n  \n,,,\n"",""\nu2') + ",,,\n\n",
    "title": "Orders; all shops, 2017\nExported by,user\n\n" + CLEAN,
    "padded title": "Orders;;;\r\n;;;\r\n" + CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "total": CLEAN + "Total,,,8\n",
    "short total": CLEAN + "\nGrand total:,8\n\n",
    "worded total": CLEAN + "Total units sold,,,8 pcs in 3 orders\n",
    "unlabelled total": CLEAN + ",,,8",
    "header case": " USER ,Item,  TIME,N\n" + BODY,
    "repeated header": CLEAN.replace("\nu2", f"\n{HEAD}\nu2"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEAD + ",\n" + BODY,
    "padding": CLEAN.replace(",", " , "),
    "NUL padding": CLEAN.replace("b", "b\0\0"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "padded quotes": QUOTED.replace(",", ", "),
    "gzip in two members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("piece_bytes", [5, 10**6])
def test_a_dialect_gives_the_clean_files_result(shop, dialect, piece_bytes):
    assert shop.load(DIALECTS[dialect], sizes=Sizes(piece_bytes)) == (3, 0, 0, 0)
    assert shop.rows("user", "item") == ROWS


@pytest.mark.parametrize("text", [HEADER + "Total,2,2\n", "item,user,time,note\nTotal 0% yogurt,2,2,\n"])
def test_a_user_or_an_item_named_total_is_no_total(shop, text):
    assert shop.load(text) == (1, 0, 0, 0)


def test_a_last_row_that_is_cut_short_is_rejected_and_no_footer(shop):
    assert shop.load("id,user,item,time\n1,u,a,1\n2") == (1, 1, 0, 0)


def test_a_quoted_newline_stays_in_its_field_at_every_piece_size(shop):
    text = 'user,item,time,note\nu1,i1,1,"say ""hi""\nu9,i9,5,\r\n"\nu2,12" nail,2,\n,i3,3,\n'
    shop.write("log.csv", text)
    for size in range(1, len(text)):
        tables = ingest(shop.settings, shop.store, shop.head, None, sizes=Sizes(size)).tables
        assert shop.store.read_table(*tables["block"])["item"].to_pylist() == ["i1", '12" nail']
        assert shop.store.read_table(*tables["rejected"])["line"].to_pylist() == [6]


@given(st.lists(st.lists(st.text('a,"\n\r ', max_size=4), min_size=2, max_size=3), max_size=6))
def test_rows_start_where_the_csv_module_wrote_them(rows):
    file = io.StringIO()
    sizes = [csv.writer(file).writerow(row) for row in rows]
    found = find_rows(file.getvalue().encode(), ",")
    assert (found.starts.tolist(), found.unclosed) == (list(accumulate(sizes, initial=0)), None)


@pytest.mark.parametrize("rest", ["u3,c,3\n" * 20, 'u3,"c",3\nu4,"d,4\n', 'u3," c",3\n', ""])
@pytest.mark.parametrize("sizes", [TINY, Sizes()])
def test_a_quote_that_never_closes_names_its_file_and_line(shop, rest, sizes):
    with pytest.raises(InputError, match=r"log\.csv, line 3: a quote opens and never closes"):
        shop.load(HEADER + 'u1,a,1\nu2,"b,2\n' + rest, sizes=sizes)
    assert shop.head.version == 0


@pytest.mark.parametrize("top", ['user,"item,time\n', 'user,item,time,"note\n', f'"Orders\n{HEADER}'])
def test_a_quote_that_opens_above_the_rows_does_not_hide_them(shop, top):
    shop.write("good.csv", CLEAN)
    with pytest.raises(InputError, match=r"log\.csv, line 1: a quote opens and never closes"):
        shop.load(top + "u,a,1,\n")


def test_a_folders_numbered_files_need_no_ending(shop):
    names = ["export-000000000001", "0000_part_00", "000000_0", "part-00000", "a.psv", "README"]
    for time, name in enumerate(names):
        shop.write(name, f"{HEADER}u,{name},{time}\n")
    shop.ingest()
    assert shop.column("item") == names[:-1]


def test_rows_with_other_numbers_of_fields_are_rejected(shop):
    assert shop.load(HEADER + "u,a,1\nu,b\nu,c,2,3\nu,d,3,,\n") == (2, 2, 0, 0)
    assert shop.rows("line", "row", kind="rejected") == [(3, "u,b"), (4, "u,c,2,3")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_an_error_until_it_is_set(shop, encoding):
    with pytest.raises(InputError, match="encoding"):
        shop.load(CLEAN.encode(encoding))
    shop.events["encoding"] = encoding
    shop.ingest(sizes=TINY)
    assert shop.rows("user", "item") == ROWS


def test_a_bad_byte_far_into_a_file_names_its_line(shop):
    with pytest.raises(InputError, match=r"line 50002: .*encoding"):
        shop.load(HEADER.encode() + b"u,a,1\n" * 50_000 + b"u,\xe4,2\n")


def test_empty_files_and_side_files_do_not_hinder_good_ones(shop):
    extras = {
        "a.csv": "",
        "b.csv": HEADER,
        "c.csv": "\ufeff\n",
        "d.csv.gz": gzip.compress(b""),
        "e.csv": HEADER[:-1],
    }
    extras |= {
        "f.parquet": "",
        "_SUCCESS": "x",
        ".DS_Store": "x",
        "~$log.xlsx": "x",
        "notes.md": "x",
        "g.csv.tmp": "x",
    }
    for name, content in extras.items():
        shop.write(name, content)
    shop.save("h.parquet", pd.DataFrame({"user": [], "item": [], "time": []}))
    assert shop.load(CLEAN) == (3, 0, 0, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", HEADER, "no rows"),
        ("a.csv", "u1,a,1\n", "no column 'user'; it has u1, a, 1"),
        ("a.csv", "user,item,time,item\nu,a,1,b\n", "2 columns named 'item'"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "not a whole gzip file"),
        ("a.parquet", b"PAR1 and so on", "does not open as Parquet"),
        ("a.xlsx", b"PK\x03\x04 and so on", "does not open as Excel"),
        ("a.json", '{\n "orders": []\n}', "JSON Lines"),
        ("a.md", "", "no file to read"),
    ],
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(shop, name, content, message):
    with pytest.raises(InputError, match=message):
        shop.load(content, name)


def test_a_workbook_may_have_a_cover_a_title_a_total_and_several_sheets(shop):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    for rows in ([["u1", "Größe", 1, 2], [], ["u2", "b", 2, 1]], [["u1", "c", 3, 5]]):
        sheet = book.create_sheet()
        for row in (["Orders"], [], ["User", "Item", "Time", "n"], *rows, ["Total", None, None, 8]):
            sheet.append(row)
    book.save(shop.folder / "logs/orders.xlsx")
    assert fates(shop.ingest()) == (3, 0, 0, 0)
    assert shop.rows("user", "item") == ROWS


def test_the_folders_of_a_partitioned_table_are_columns(shop):
    frame = pd.DataFrame({"user": "u", "item": ["007", "a/b"], "time": "2017-01-01"})
    frame.to_parquet(shop.folder / "logs", partition_cols=["time", "item"], index=False)
    shop.ingest()
    assert shop.column("item") == ["007", "a/b"]


@pytest.mark.parametrize("path", ["logs/x [1]/a [2].csv", "logs/x [1]/*.csv", "logs/**/*.csv", "logs", "."])
def test_a_path_may_be_a_file_a_glob_or_a_folder(shop, path):
    shop.events["path"] = [shop.folder / path] * 2
    assert shop.load(CLEAN, "x [1]/a [2].csv") == (3, 0, 0, 0)
    assert not shop.ingest().sentences()


def test_a_cluster_reads_files_and_dask_dataframes_and_leaves_no_spills(shop, client):
    assert shop.load(CLEAN + ",d,4,1\n", client=client, sizes=Sizes(20, 2)) == (3, 1, 0, 0)
    frame = pd.DataFrame({"user": [1, 2, 3], "item": "z", "time": [9, 8, 7]})
    shop.ingest(client, events=dd.from_pandas(frame, 3))
    assert shop.rows("user", "item") == [*ROWS, ("3", "z"), ("2", "z"), ("1", "z")]
    assert {"read", "hash"} <= set(client.cluster.scheduler.task_prefixes)
    assert not shop.store.files.names("scratch")
    with pytest.raises(InputError, match="no column 'time'"):
        shop.ingest(client, events=dd.from_pandas(frame[["user", "item"]], 2))


def test_something_that_is_no_dataframe_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a list; pass a pandas or Dask dataframe"):
        Shop(tmp_path).ingest(events=[1])


def test_decimal_commas_are_not_taken_for_the_separator():
    text = "order;product;amount\n" + "0,0;554,0;4,4\n" * 20
    assert find_layout(text.encode(), {}, "log.csv").header == ["order", "product", "amount"]
