"""A mistake in the settings is named in the file's own terms."""

import pytest

from streamrec.errors import SettingsError
from streamrec.settings import read_settings

COLUMNS = {"user": "u", "item": "i", "time": "t"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"item": {"id": "sku"}}, "Did you mean 'items'?"),
        ({"user": "u"}, "'user' belongs under [events]."),
        ({"events": COLUMNS | {"attributes": ["brand"]}}, "'attributes' belongs under [items] or [users]."),
        ({"ranker": {"store": "shop.store"}}, "'store' belongs at the top, before any section."),
        (
            {"items": "products.csv"},
            "items = 'products.csv': expected a section, [items], with keys among path, query,",
        ),
        ({"ranker": {"without": "history"}}, "ranker.without = 'history': expected a list."),
        ({"events": COLUMNS | {"type": "e", "weights": {"view": 0}}}, "events.weights.view = 0: "),
    ],
)
def test_the_message_says_what_to_write_and_where(changes, words):
    with pytest.raises(SettingsError) as caught:
        read_settings({"store": "shop.store", "events": COLUMNS} | changes)
    assert words in str(caught.value)
