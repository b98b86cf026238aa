import math

import pyarrow as pa
import pytest

from streamrec.rows import attribute_text
from streamrec.rows.times import doubt_about_numbers, read_times
from streamrec.rows.values import as_numbers

MONEY = {
    -9: [
        "-$9.00",
        "$-9.00",
        "($9.00)",
        "$(9.00)",
        "$ (9.00)",
        "\u2212$9",
        "-9,00 €",
        "9,00- €",
        "(9.00 USD)",
    ],
    9: ["CA$9.00", "R$ 9,00", "US $9", "9.00 USD", "EUR 9,00", "$9.00 CAD", "9,00\xa0zł", "9 kr.", "CHF 9.–"],
    1234.5: ["$1,234.50", "1.234,50 €", "1 234,50 Kč", "CHF 1'234.50", "+£1,234.5", "Rs. 1,234.50"],
    123456: ["₹1,23,456.00", "￥123,456", "123,456円", "123 456 Ft"],
    0.99: ["$.99", "0,99€"],
}


@pytest.mark.parametrize("number", MONEY)
def test_money_is_read_as_shops_write_it(number):
    assert as_numbers(pa.array(MONEY[number])).to_pylist() == [number] * len(MONEY[number])
    assert set(map(attribute_text, MONEY[number])) == {str(number)}


@pytest.mark.parametrize(
    "text", ["500 GSM", "2 XL", "2 CUP", "205 100", "$5-$10", "USD", "$", "--$9", "1.2.3 €"]
)
def test_text_that_only_resembles_money_stays_text(text):
    assert attribute_text(text) == text
    assert math.isnan(as_numbers(pa.array([text]))[0].as_py())


def test_an_accountants_sign_without_a_currency_counts_only_where_a_number_is_expected():
    texts = ["(4.50)", "4.50-"]
    assert as_numbers(pa.array(texts)).to_pylist() == [-4.5, -4.5]
    assert list(map(attribute_text, texts)) == texts


@pytest.mark.parametrize(
    ("times", "doubted"),
    [
        ([1, 2] * 10, True),
        (["1", "2"] * 10 + ["n/a", None], True),
        ([201712] * 10, True),
        ([20171231] * 10, False),
        ([1_700_000_000] * 30 + [0] * 10, False),
        (["2017-12-31"] * 30 + ["7"] * 10, False),
    ],
)
def test_small_numbers_are_doubted_as_unix_times(times, doubted):
    evidence = read_times([pa.array(times)], None, "UTC").evidence
    assert bool(doubt_about_numbers(evidence)) == doubted


def test_times_may_count_days():
    times, evidence = read_times([pa.array(["1", "355"] * 10)], "days", "UTC")
    assert times.max() - times.min() == 354 * 86_400 * 10**6
    assert doubt_about_numbers(evidence) is None
