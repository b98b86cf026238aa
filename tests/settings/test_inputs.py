import pytest

from streamrec.errors import SettingsError
from tests.ingestion.shop import Shop


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'"),
        ({"timezone": "../x"}, "no time zone"),
        ({"encoding": "ansi-x"}, "no encoding"),
        ({"encoding": "base64"}, "no encoding"),
        ({"time_format": "DD/MM/YYYY"}, "strptime"),
        ({"time_format": "%Y %Q"}, "strptime"),
        ({"type": "event"}, "type needs weights"),
        ({"weights": {"buy": 1}}, "weights needs type"),
        ({"type": "event", "weights": {"buy": -1}}, "events.weights"),
        ({"undo": "refund"}, "undo needs type"),
        ({"visitor": "user"}, "another column"),
        ({"columns": ["a", "", "", "a"]}, "'a' is listed twice"),
        ({"keep": {"rating": ">=3"}}, '"gte": 3'),
        ({"keep": {"rating": {"min": 3}}}, "events.keep: 'min' is no comparison"),
        ({"item": "user"}, "different columns"),
        ({"user": " "}, "no column's name"),
        ({"context": ["a", "a"]}, "listed twice"),
        ({"path": "ftp://host/log.csv"}, "ftp:// cannot be read"),
        ({"items": {"numbers": ["price"]}}, "not in attributes"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, wrong, message):
    with pytest.raises(SettingsError, match=message):
        _ = Shop(tmp_path, **wrong).settings
