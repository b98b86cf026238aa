"""What an arm shows, in words."""

from streamrec.pipelines.reports.shelf_rules import Shelf, rules_of
from streamrec.settings.shelves import read_shelf

_KINDS = {
    "recommend": "Personal recommendations",
    "similar": "Items that go with those on the page",
    "alternatives": "Alternatives to the items on the page",
    "trending": "Trending items",
    "newest": "The newest items",
    "recommend_values": "The likeliest values of {attribute} for the user",
}


def describe(shelf: Shelf | None) -> str:
    """Sentences for a shelf as `[shelves]` would have it, or for a holdout.

    >>> describe({"kind": "trending", "n": 4, "where": {"price": {"lte": 5}}, "max_per": {"brand": 2}})
    'Trending items: up to 4. Show only price up to 5. At most 2 of one brand.'
    """
    if shelf is None:
        return "No list from streamrec, so the shop shows what it had before."
    request, given = read_shelf(shelf)
    kind = _KINDS[request.name].format(attribute=given.get("attribute"))
    rules = [f"{rule.label}." for rule in rules_of(shelf) if rule.key not in ("attribute", "fields")]
    return " ".join([f"{kind}: up to {(request.defaults | given)['n']}.", *rules])
