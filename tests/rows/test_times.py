from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError
from streamrec.rows import instant, records_of
from streamrec.rows.guests import Conventions
from streamrec.rows.past import Past
from tests.ingestion.shop import HEADER, TINY, Shop


def at(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**6


def log(*times):
    return HEADER + "".join(f'u,i{number},"{time}"\n' for number, time in enumerate(times))


DATES = ["2017-12-31", "2017/12/31", "31.12.2017", "31.12.17", "12/31/2017", "31/12/2017", "31-12-2017"]
DATES += [
    "31 Dec 2017",
    "31-DEC-17",
    "December 31, 2017",
    "Sun, 31 Dec 2017",
    "31st December 2017",
    "20171231",
]
EVENINGS = ["2017-12-31T18:30:00", "2017-12-31 18:30", "2017-12-31T18:30:00Z", "2017-12-31T19:30:00+01:00"]
EVENINGS += [
    "2017-12-31 13:30:00 -0500",
    "2017-12-31 18:30:00.000000 UTC",
    "2017-12-31 19:30:00+01",
    "1514745000",
]
EVENINGS += [
    "1514745000.0",
    "1514745000000",
    "1514745000000000",
    "1514745000000000000",
    "31.12.2017 18:30:00",
]
EVENINGS += [
    "12/31/2017 6:30 PM",
    "Dec 31, 2017, 10:30:00 a.m. PST",
    "20171231T183000Z",
    "31 Dec 2017 18:30 GMT",
]


@pytest.mark.parametrize("text", [*DATES, *EVENINGS, "20171231183000"])
def test_every_spelling_gives_the_same_instant(text):
    assert instant(text) == (at(2017, 12, 31) if text in DATES else at(2017, 12, 31, 18, 30))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "+01:00"])
def test_objects_give_the_same_instant_as_their_text(zone):
    text = "2017-12-31T18:30:00.000001"
    values = [datetime.fromisoformat(text), pd.Timestamp(text), np.datetime64(text, "ns"), text]
    assert {instant(value, zone) for value in values} == {at(2017, 12, 31, 18 - (zone != "UTC"), 30) + 1}
    assert instant(pd.Timestamp(text, tz="Europe/Berlin"), zone) == at(2017, 12, 31, 17, 30) + 1


def test_spellings_may_be_mixed_in_one_file(shop):
    assert shop.load(log(*EVENINGS, "2017-02-30", "2017-12-31 00:00+99", "7", "")) == (len(EVENINGS), 4, 0, 0)
    assert set(shop.column("time")) == {at(2017, 12, 31, 18, 30)}


def test_the_time_zone_applies_only_to_times_without_an_offset(tmp_path):
    shop = Shop(tmp_path, timezone="Europe/Berlin")
    shop.load(
        log("2017-01-01 01:00", "2017-01-01T00:00Z", "1483228800", "26.03.2017 02:30", "2017-10-29 02:30")
    )
    assert shop.column("time") == [at(2017, 1, 1)] * 3 + [at(2017, 3, 26, 1), at(2017, 10, 29, 0, 30)]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
@pytest.mark.parametrize(
    "parts",
    [
        (date(2017, 3, 4), time(5, 6)),
        (datetime(2017, 3, 4), "5:06"),
        (2017, 3, 4, 5, 6),
        (2017.0, "Mar", 4, 5, 6),
    ],
)
def test_a_time_may_come_in_several_columns(tmp_path, name, parts):
    columns = {f"t{number}": [part] for number, part in enumerate(parts)}
    shop = Shop(tmp_path, time=list(columns))
    shop.save(name, pd.DataFrame({"user": "u", "item": "a", **columns}))
    shop.ingest()
    assert shop.column("time") == [at(2017, 3, 4, 5, 6)]


def test_a_dataframes_periods_are_times(shop):
    shop.ingest(
        events=pd.DataFrame({"user": "u", "item": "a", "time": pd.period_range("2017-01-31", periods=2)})
    )
    assert shop.column("time") == [at(2017, 1, 31), at(2017, 2, 1)]


def test_dates_that_fit_both_ways_need_a_time_format(shop):
    with pytest.raises(InputError, match="time_format"):
        shop.load(log("01/02/2017", "03/04/2017"))
    shop.events["time_format"] = "%m/%d/%Y"
    shop.ingest()
    assert shop.column("time") == [at(2017, 1, 2), at(2017, 3, 4)]


@pytest.mark.parametrize(("telling", "meant"), [("13/01/2017", (2017, 3, 2)), ("01/13/2017", (2017, 2, 3))])
def test_an_earlier_file_settles_ambiguous_dates(shop, telling, meant):
    shop.load(log(telling))
    shop.load(log("02/03/2017"), "next.csv")
    assert shop.column("time")[-1] == at(*meant)


@pytest.mark.parametrize(("other", "meant"), [("02/02/2018", (2017, 3, 2)), ("12/31/2017", (2017, 2, 3))])
def test_rows_in_memory_follow_the_logs_form_unless_they_tell_their_own(shop, other, meant):
    frame = pd.DataFrame({"user": "u", "item": "a", "time": ["02/03/2017", other]})
    assert records_of(frame, shop.settings, 0, Past(Conventions(day_first=True))).block["time"][
        0
    ].as_py() == at(*meant)


def test_learn_reads_dates_in_the_form_of_the_stores_log(shop):
    shop.write("log.csv", log("13/01/2017"))
    model = streamrec.fit(shop.settings)
    model.learn(pd.DataFrame({"user": ["u"], "item": "a", "time": "02/03/2017"}))
    assert model.ranker.clock == at(2017, 3, 2)


def test_one_date_at_the_end_of_a_file_settles_all_its_pieces(shop):
    shop.load(log(*["02/03/2017"] * 20, "12/31/2017"), sizes=TINY)
    assert shop.column("time") == [at(2017, 2, 3)] * 20 + [at(2017, 12, 31)]


def test_a_file_that_mixes_day_first_and_month_first_is_refused(shop):
    with pytest.raises(InputError, match="1 dates are day-first and 1 month-first"):
        shop.load(log("13/01/2017", "01/14/2017", "02/03/2017"))


def test_spreadsheet_day_numbers_are_not_taken_for_seconds(shop):
    with pytest.raises(InputError, match='"excel"'):
        shop.load(log("43100.7708333333", "43100"))
    shop.events["time_format"] = "excel"
    shop.ingest()
    assert shop.column("time") == [at(2017, 12, 31), at(2017, 12, 31, 18, 30)]


@pytest.mark.parametrize("value", ["01/02/2017", "soon", 1e30, datetime.min, None, float("nan"), pd.NaT])
def test_an_unclear_instant_is_an_error(value):
    with pytest.raises(InputError, match="2017-12-31"):
        instant(value)


@pytest.mark.parametrize(
    "text",
    [
        "Sun Dec 03 2017 19:30:00 GMT+0100 (Central European Standard Time)",
        "2017-12-03 19:30:00 +0100 CET",
        "2017-12-03T19:30+01:00[Europe/Berlin]",
        "Sun Dec  3 18:30:00 2017",
        "Sun Dec 03 13:30:00 EST 2017",
        "Sun Dec 03 19:30:00 +0100 2017",
    ],
)
def test_times_are_read_as_programming_languages_print_them(text):
    assert instant(text) == at(2017, 12, 3, 18, 30)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_packed_dates_among_unix_times_are_dates_and_a_zero_is_no_time(shop, name):
    times = [1514745000, 1514745000000, 20171231, 201712311830, 20171231183000, 0, 20171331]
    shop.save(name, pd.DataFrame({"user": "u", "item": list("abcdefg"), "time": times}))
    assert shop.ingest().counts.rejected == 2
    assert shop.column("time") == [at(2017, 12, 31)] + [at(2017, 12, 31, 18, 30)] * 4
