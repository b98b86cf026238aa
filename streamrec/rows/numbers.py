"""Numbers and money as people write them."""

import re
import unicodedata
from decimal import Decimal

# Only these letters make a number money, since "500 GSM" and "2 XL" are names of something. The codes that
# are also common words, such as ALL, CUP and TOP, are left out.
_CODES = """
    AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP EUR GBP GHS GTQ HKD HRK HUF IDR
    ILS INR IQD ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR PLN QAR RMB RON
    RSD RUB SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU VND XAF XOF ZAR usd eur gbp"""
_ABBREVIATIONS = "kr Kr zł Kč Ft lei лв руб грн Fr Rs Rp RM TL 円 元 원 đ"
_SYMBOL = r"(?:[A-Z]{1,3} ?)?[$£¥฿\u20a0-\u20c0]"  # as in $, CA$ and R$; the range has € and ₹
_CURRENCY = rf"(?:{_SYMBOL}|{'|'.join(_CODES.split())}|(?:{'|'.join(_ABBREVIATIONS.split())})\.?)"
_DIGITS = r"[-+(]?[\d.,][\d.,' ]*?(?:[.,][-–]+|[-)])?"
_MONEY = re.compile(rf"(?P<sign>[-+]?) ?(?:{_CURRENCY} ?)?(?P<digits>{_DIGITS})(?: ?{_CURRENCY})?", re.ASCII)
_NO_CENTS = re.compile(r"[.,][-–]+$")  # as in 9,- € and CHF 9.–
_ACCOUNTING = re.compile(r"\( ?(.+?) ?\)|(.+)-")  # negative, in brackets or with the sign behind
_LONGEST_MONEY = 60  # characters

# Thousands are in threes, or in twos and a last three, as in India.
_WHOLE = r"(?P<whole>[-+]?(?:0|[1-9]\d{0,299}|[1-9]\d{0,2}(?:[%s' ]\d{3}){1,9}%s))"
_FRACTION = r"(?P<part>\d+(?:[eE][-+]?\d{1,2})?)"
_NUMBERS = [
    re.compile(_WHOLE % (",", r"|[1-9]\d?(?:,\d\d){1,6},\d{3}") + rf"(?:\.{_FRACTION})?", re.ASCII),
    re.compile(_WHOLE % (".", "") + rf"(?:,{_FRACTION})?", re.ASCII),
]


def spelled_number(text: str, accounting: bool = False) -> Decimal | None:
    """A number with the usual marks for decimals, thousands, sign and currency, or None for other text.

    `(4.50)` and `4.50-` are negative if they have a currency, or with `accounting`. Otherwise they are text.

    >>> [float(spelled_number(text)) for text in ("-$9.00", "($4.50)", "CA$1,200", "8,50 EUR")]
    [-9.0, -4.5, 1200.0, 8.5]
    """
    plain = unicodedata.normalize("NFKC", text).replace("’", "'").replace("\u2212", "-").strip()
    if (number := _plain_number(plain)) is not None:
        return None if " " in text and number.as_tuple().exponent == 0 else number  # "205 100" may be a code
    if len(plain) > _LONGEST_MONEY:
        return None
    unsigned, negative = _without_accounting_sign(plain)
    money = _MONEY.fullmatch(unsigned)
    if not money or not (accounting or re.search(_CURRENCY, unsigned)):
        return None
    digits, also_negative = _without_accounting_sign(_NO_CENTS.sub("", money["digits"]))
    number = _plain_number(money["sign"] + re.sub(r"^(?=[.,])", "0", digits))
    if number is not None and (negative or also_negative):
        return -abs(number)
    return number


def _without_accounting_sign(text: str) -> tuple[str, bool]:
    found = _ACCOUNTING.fullmatch(text)
    if not found or _NO_CENTS.search(text):
        return text, False
    return found[1] or found[2], True


def _plain_number(text: str) -> Decimal | None:
    for pattern in _NUMBERS:
        if found := pattern.fullmatch(text):
            whole = re.sub(r"[^-0-9]", "", found["whole"])
            return Decimal(f"{whole}.{found['part']}" if found["part"] else whole)
    return None
