"""The targets. Each draws one input, and gives it to the product where a user's would enter."""

import gzip
import io
import json
import tempfile
import zipfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec import examples
from streamrec.errors import StreamrecError
from streamrec.pipelines.cli.init.proposals import propose
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.formats.json_arrays import as_lines
from streamrec.pipelines.reading.paths import find_places
from streamrec.pipelines.reading.pieces import ReadRequest, Sizes
from streamrec.rows import check_events, check_profiles, instant, table_of
from streamrec.rows.columns import wanted_columns
from streamrec.rows.matching import matching_rows
from streamrec.rows.numbers import spelled_number
from streamrec.settings import read_settings
from tests.fuzzing import stores
from tests.fuzzing.mutation import any_value, spoiled, spoiled_cells
from tests.ingestion.shop import Shop
from tests.rows.test_times import DATES, EVENINGS

TIMES = [*DATES, *EVENINGS, "03/04/2017", "43100.77", "2017年12月31日", "9999-12-31 23:59:59", "0001-01-01"]
TIMES += [
    "Sun Dec 03 2017 19:30:00 GMT+0100 (CET)",
    "Sun Dec  3 18:30:00 2017",
    "20171231183000",
    "12",
    "6:30",
]
FORMATS = ["unix", "unix_ns", "excel", "days", "%d/%m/%Y", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S.%f %Z"]
NUMBERS = ["3", "-1", "3,5", "1.234,5", "1,23,456.7", "1e20", "-$9.00", "($4.50)", "CA$9.00", "8.00 USD"]
NUMBERS += ["9,- €", "CHF 1'200.–", "4.50-", "true", "out of stock", "a|b", '["a", 1.5]', "['a', None]"]
WORDS = [
    "price",
    "brand",
    "gt",
    "gte",
    "lt",
    "lte",
    "not",
    "contains",
    "own",
    "<5",
    "2-5",
    "2024-01-01T00:00Z",
]

_ROWS = [
    ("ann", "tea", "2024-01-01", "2"),
    ("bo", 'a "b",\nc', "2024-01-02", "-1"),
    ("7", "é", "31.12.23", "1"),
]
_FRAME = pd.DataFrame(_ROWS * 3, columns=["user", "item", "time", "quantity"])
_RECORDS = [row | {"more": {"tags": [1, {"a": None}]}} for row in _FRAME.to_dict("records")]
TEXTS = [
    *(_FRAME.to_csv(index=False, sep=separator) for separator in ",;\t|"),
    "\ufeffSales of May\r\n\r\n" + _FRAME.to_csv(lineterminator="\r\n") + "Total,,,,6\r\n",
    'user, item, time, quantity\nann, "tea, red", 2024-01-01, 2,,\n\nuser, item, time, quantity\nbo, a, 1\n',
    _FRAME.to_csv(index=False, header=False),
    "\n".join(map(json.dumps, _RECORDS)),
    json.dumps(_RECORDS, indent=1),
    json.dumps(_RECORDS, ensure_ascii=False),
]
EXPORTS = [
    "Order,Email,Created at,Status,SKU,Name,Quantity,Price,Rating\n"
    + "".join(
        f"#{n // 2},u{n // 2 % 7}@x.org,2024-01-{n // 2 + 1:02} 10:00,{'paid' if n % 9 else 'cancelled'},"
        f"S-{n % 5},Mug {n % 5},{n % 3 + 1},${n % 5}.50,{n % 4 + 1}\n"
        for n in range(40)
    ),
    "".join(
        json.dumps(
            {"userId": f"u{n % 7}", "event": "view" if n % 3 else "purchase", "timestamp": 1.7e9 + n * 9e4}
            | {"products": [{"product_id": n % 5, "price": 2.5}]}
        )
        + "\n"
        for n in range(40)
    ),
]
# JSON in a cell, as an object and as a list; and items in numbered columns.
EXPORTS += [
    pd.DataFrame(
        {"user_id": f"u{n % 7}", "time": f"2024-01-{n % 28 + 1:02}", **cells(f"S-{n % 5}")} for n in range(40)
    ).to_csv(index=False)
    for cells in (
        lambda item: {"properties": json.dumps({"product_id": item, "price": 2})},
        lambda item: {"items": json.dumps([{"item_id": item, "quantity": 2}])},
        lambda item: {"item_1": f"sku:{item}|quantity:1", "item_2": "sku:S-9|quantity:2"},
    )
]
_CATALOGUE = "SKU,Title,Status,Stock,Price,Tags\n"
_CATALOGUE += "".join(f"S-{n},Mug,active,{n},$2,a|b\n" for n in range(5))


def settings_with(items=None, **events):
    events = {"user": "user", "item": "item", "time": "time"} | events
    return read_settings({"store": "unused", "events": events, "items": items or {}})


def check_rows(settings, **columns):
    count = len(next(iter(columns.values())))
    usual = {"user": ["u"] * count, "item": ["i"] * count, "time": ["2024-01-01"] * count}
    checked = check_events(pa.table(usual | columns), settings)
    assert checked.counts.read == count
    return checked


@contextmanager
def folder():
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


def times(draw):
    zone = draw.choice(["UTC", "UTC", "Europe/Berlin", "-09:30"])
    with suppress(StreamrecError):
        instant(any_value(draw, TIMES, depth=0), zone)
    columns = {f"t{k}": spoiled_cells(draw, TIMES)[:1] for k in range(draw.choice([2, 3, 6]))}
    if draw.random() < 0.8:
        columns = {"t": spoiled_cells(draw, TIMES)}
    if draw.random() < 0.15:
        numbers = np.array([draw.choice([-1, 1]) * draw.getrandbits(draw.randint(1, 63)) for _ in range(3)])
        kind = draw.choice([np.int64, np.uint64, np.float32, "M8[s]", "M8[ms]", "M8[ns]", "m8[s]"])
        columns = {"t": numbers.astype(kind)}
    form = draw.choice([None, draw.choice(FORMATS)])
    checked = check_rows(settings_with(time=list(columns), timezone=zone, time_format=form), **columns)
    assert all(1900 <= pd.Timestamp(time, unit="us").year < 2200 for time in checked.rows["time"].to_pylist())


def spelled_times(draw):
    """A time that is spelled without ambiguity is read as itself."""
    time = pd.Timestamp(draw.randrange(7 * 10**8, 17 * 10**8), unit="s").floor("min")
    hours = draw.randint(-11, 12)
    day = draw.choice(
        ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%a, %d-%b-%y", "%d. %B %Y", "%Y%m%d"]
    )
    clock = draw.choice(["%H:%M", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S%p"])
    zone = draw.choice([f"{hours:+03}:00", f" {hours:+03}00", f" GMT{hours:+}"])
    text = (time + pd.Timedelta(hours=hours)).strftime(f"{day} {clock}{zone}")
    assert check_rows(settings_with(), time=[text]).times.tolist() == [time.value // 1000], text


def spelled_numbers(draw):
    """So is a sum of money."""
    cents = draw.getrandbits(draw.randint(1, 40))
    thousands, point = draw.choice([",.", ".,", " ,", "'.", ("", "."), ("", ",")])
    digits = f"{cents / 100:,.2f}".translate({ord(","): thousands, ord("."): point})
    money = draw.choice(["{}", "${}", "{} €", "CHF {}", "R$ {}", "{}\xa0zł"]).format(digits)
    sign, text = draw.choice([(1, money), (-1, f"-{money}"), (-1, f"({money})")])
    amounts = check_rows(settings_with(amount="paid"), paid=[text]).rows["amount"]
    assert amounts.to_pylist() == [sign * cents / 100], text


def numbers(draw):
    cells = spoiled_cells(draw, NUMBERS)
    for cell in cells:
        number = spelled_number(cell, accounting=True)
        assert number is None or number.is_finite()
    role = draw.choice(["quantity", "amount", "order", "bad_outcome", "passed_over", "context", "basket"])
    check_rows(settings_with(**{role: "cell"}), cell=cells)
    described = settings_with({draw.choice(["attributes", "available", "text"]): "cell"})
    check_profiles(pa.table({"item": list(map(str, range(len(cells)))), "cell": cells}), described, "items")


@cache
def _grocery():
    return examples.model()


def conditions(draw):
    given = {draw.choice(["price", "brand"]): any_value(draw, WORDS)}
    if draw.random() < 0.1:
        given = any_value(draw, WORDS)
    with suppress(StreamrecError):
        assert len(_grocery().recommend("ada", n=3, where=given)) <= 3
    cells = pa.array(spoiled_cells(draw, [*NUMBERS, *WORDS]))
    found = settings_with(keep=given).events.conditions
    assert len(matching_rows({each.column: cells for each in found}, found, len(cells))) == len(cells)


def read_file(path, settings, piece_bytes):
    """The events in a file, read in pieces of some size."""
    request = ReadRequest(
        wanted_columns(settings, "events"), sizes=Sizes(piece_bytes), header=settings.events.columns
    )
    pieces = scan_file(find_places(str(path))[0], request).pieces
    checked = [check_events(piece.read(), settings, day_first=True).events for piece in pieces]
    return [row for events in checked for row in events.select(["user", "item"]).to_pylist()]


def dialects(draw):
    """Text files. The size of the pieces changes nothing."""
    content = spoiled(draw, draw.choice(TEXTS).encode())
    settings = settings_with(quantity="quantity", columns=draw.choice([[], [], list(_FRAME)]))
    with folder() as place:
        (path := place / "log.csv").write_bytes(content)
        whole = read_file(path, settings, 2**24)
        assert read_file(path, settings, max(64, len(content) // 4)) == whole


def json_arrays(draw):
    """Where Python's own parser reads a whole array, the streaming one gives the same elements."""
    content = spoiled(draw, draw.choice(TEXTS[-2:]).encode())
    step = max(draw.choice([1, 7, 1000]), len(content) // 100)
    try:
        expected = json.loads(content.decode())
    except (ValueError, RecursionError):
        expected = None
    if isinstance(expected, list):
        lines = b"".join(as_lines(content[at : at + step] for at in range(0, len(content), step)))
        assert json.dumps(list(map(json.loads, lines.splitlines()))) == json.dumps(expected)
    with folder() as place:
        (path := place / "log.json").write_bytes(content)
        read_file(path, settings_with(), 2**24)


def json_objects(draw):
    """Posted rows, whose values may be of any type."""
    row = dict(_RECORDS[0]) | {draw.choice([*_FRAME, "more"]): any_value(draw, [*_FRAME, *NUMBERS, *TIMES])}
    settings = settings_with(quantity="quantity", **{draw.choice(["context", "passed_over", "id"]): "more"})
    with suppress(ValueError):  # no request can hold an integer that JSON cannot write
        row = json.dumps(row, default=str).encode()
    if isinstance(row, bytes):
        assert check_events(table_of([row], settings), settings).counts.read == 1


@cache
def _containers():
    parquet, workbook, archive = io.BytesIO(), io.BytesIO(), io.BytesIO()
    _FRAME.to_parquet(parquet)
    _FRAME.to_excel(workbook, index=False)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(zipfile.ZipInfo("log.csv"), TEXTS[0], zipfile.ZIP_DEFLATED)
    packed = [gzip.compress(TEXTS[0].encode(), mtime=0), pa.compress(TEXTS[0].encode(), "zstd", asbytes=True)]
    return [parquet.getvalue(), workbook.getvalue(), archive.getvalue(), *packed]


def containers(draw):
    """Libraries parse these, but their faults must become ours."""
    with folder() as place:
        (path := place / "log.csv").write_bytes(spoiled(draw, draw.choice(_containers())))
        read_file(path, settings_with(), 2**24)


def queries(draw):
    query = "select user, item, time from events where quantity <> 0 and time > '2020-01-01'"
    with folder() as place:
        shop = Shop(place, query=query)
        shop.write("log.csv", spoiled(draw, draw.choice(TEXTS).encode()))
        shop.ingest()


def init(draw):
    """What `init` writes are valid settings."""
    log, items = draw.choice([*EXPORTS, *EXPORTS, *TEXTS]), draw.choice([None, _CATALOGUE])
    with folder() as place:
        (place / "log.csv").write_text(log if items else spoiled(draw, log))
        if items:
            (place / "items.csv").write_text(spoiled(draw, items))
        out = place / "streamrec.toml"
        out.write_text(
            propose(str(place / "log.csv"), out, {}, items=items and str(place / "items.csv")).text()
        )
        try:
            read_settings(out)
        except StreamrecError as error:
            raise AssertionError(error) from None


OF_CELLS = (times, spelled_times, numbers, spelled_numbers, conditions, json_objects)
OF_FILES = (dialects, json_arrays, containers)
OF_WHOLE_RUNS = (queries, init)
OF_STORES = (stores.commits, stores.objects, stores.inbox, stores.records_of_lists)
TARGETS = {target.__name__: target for target in (*OF_CELLS, *OF_FILES, *OF_WHOLE_RUNS, *OF_STORES)}
