"""The `[events]` settings that follow once the user and the item are known."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from streamrec.pipelines.cli.init import checks
from streamrec.pipelines.cli.init.amounts import propose_amount, propose_quantity
from streamrec.pipelines.cli.init.choices import Choice, column_of
from streamrec.pipelines.cli.init.roles import basket_columns
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.times import propose_time, propose_updated
from streamrec.pipelines.cli.init.types import propose_types
from streamrec.rows.values import list_values

_MANY_REJECTED = 0.4  # a share of the rows that is close to the default of `max_rejected`


def propose_events(log: Sample, ids: Sequence[Choice], given_time: str) -> list[Choice]:
    """The settings that name columns, after the `ids`: those of the user, the visitor and the item."""
    user, item = column_of(ids, "user"), column_of(ids, "item")
    choices = [*ids, *propose_time(log, given_time, user, item)]
    time = column_of(choices, "time")
    if not any(choice.key == "time_format" and choice.value for choice in choices):  # it holds for both
        choices += propose_updated(log, user, item)
    choices += _basket(log, user, time)
    basket = column_of(choices, "basket")
    types = propose_types(log, item, basket)
    choices += propose_quantity(log, bool(types)) + types
    listing_items = [name for name in log.named("passed_over") if _lists(log, name, item)]
    choices += log.choose("passed_over", listing_items)
    orders = [basket] if basket else [user, time]
    choices += propose_amount(log, item, column_of(choices, "quantity"), orders)
    return choices + _guests(log, user, bool(basket or column_of(ids, "visitor")))


def room_for_gaps(log: Sample, choices: Sequence[Choice]) -> list[Choice]:
    """Room for the rows that will be rejected, if they are so many that `fit` might fail."""
    gaps = {key: ~log.has(column_of(choices, key)) for key in ("user", "item", "time")}
    for choice in choices:
        if choice.key == "guests" and isinstance(choice.value, list):
            gaps["user"] |= log.among(column_of(choices, "user"), choice.value)
    for stand_in in filter(None, (column_of(choices, key) for key in ("visitor", "basket"))):
        gaps["user"] &= ~log.has(stand_in)
    rejected = np.any(list(gaps.values()), axis=0)
    for choice in choices:
        if choice.left_out is not None:
            rejected &= ~choice.left_out
    if rejected.mean() <= _MANY_REJECTED:
        return []
    worst = column_of(choices, max(gaps, key=lambda key: (gaps[key] & rejected).sum()))
    doubt = f"{rejected.mean():.0%} of the rows will be rejected, most for an empty {worst!r}"
    return [Choice("max_rejected", 0.99, doubt=doubt)]


def _guests(log: Sample, user: str, learned: bool) -> list[Choice]:
    """The ids such as 0 or guest, if they have far more rows than a person has.

    They are not `learned` without a basket or a visitor, as nothing says which rows belong together.
    """
    share = log.share(user, checks.GUEST_IDS)
    if share < max(0.02, 5 / max(log.distinct(user), 1)):
        return []
    found = [text for text in log.examples(user, log.rows) if re.match(checks.GUEST_IDS, text)]
    fate = "are learned as guests'" if learned else "will be rejected, since no column names their baskets"
    doubt = f"{share:.0%} of the rows have a user such as {found[0]!r}, who seems to stand for all guests"
    return [Choice("guests", found, doubt=f"{doubt}; they {fate}")]


def _lists(log: Sample, name: str, item: str) -> bool:
    """Whether a column's cells list several of the log's items."""
    listed = [list_values(text) for text in log.examples(name, 100)]
    return any(len(ids) > 1 for ids in listed) and bool(log.among(item, list(chain(*listed))).any())


def _basket(log: Sample, user: str, time: str) -> list[Choice]:
    sound = [name for name in basket_columns(log) if not checks.basket_fault(log, name, user, time)]
    if orders := [name for name in sound if log.determines(name, user)]:
        return log.choose("basket", orders)
    for name in log.named("order"):
        if log.is_numeric(name) and log.distinct(user, name) >= 0.99 * log.rows:
            alone = Choice("basket", False, remark="each row is a choice of its own")
            return [*log.choose("order", [name]), alone]
    return log.choose("basket", sound)
