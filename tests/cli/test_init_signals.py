"""`init` tells choices from what was only shown, dismissed or taken back."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrec
from tests.cli.exports import FIRST, LINES, PLAIN, VOID, cycled, init, pairs

pytestmark = pytest.mark.usefixtures("folder")


def marked(sound, void):
    return [(void if bad else sound)[row % len(void if bad else sound)] for row, bad in enumerate(VOID)]


def bought():
    """Each user and item that stands as a purchase."""
    model = streamrec.load("shop.store")
    everything = set(model.recommend(None, n=99).items)
    return {
        (user, item)
        for user in set(LINES.user)
        for item in everything - set(model.recommend(user, n=99, exclude_bought=True).items)
    }


@pytest.mark.parametrize(
    ("column", "sound", "void"),
    [
        ("rating", [3, 4.5, 5], [0.5, 2.5]),
        ("stars", [None, 4], [1, 2]),
        ("Book-Rating", [0, 0, 7, 10], [1, 5]),
        ("thumb", ["up"], ["down"]),
        ("liked", [True], [False]),
        ("is_disliked", [0], [1]),
        ("vote", [1, 0], [-1]),
        ("event", ["purchase"], ["dislike", "Not interested"]),
    ],
)
def test_dislikes_and_low_ratings_are_dismissals(fit, column, sound, void):
    proposal = init(PLAIN.assign(**{column: marked(sound, void)}))
    assert list(proposal.events["dismissed"]) == [column]
    assert f"{VOID.sum()} rows" in proposal.said and "?" not in proposal.said
    assert fit() == pairs(LINES[~VOID])


def test_of_two_kinds_of_dislike_one_dismisses_and_the_other_is_skipped(fit):
    low = LINES.order % 7 == 3
    events = init(PLAIN.assign(event=marked(["watch"], ["hide"]), rating=np.where(low, 1, 5))).events
    assert (events["dismissed"], events["keep"]) == ({"event": ["hide"]}, {"rating": {"not": ["1"]}})
    assert fit() == pairs(LINES[~VOID & ~low])


@pytest.mark.parametrize(
    ("column", "sound", "void"),
    [
        ("event_name", ["select_item", "purchase"], ["view_item_list"]),
        ("event", ["Product List Clicked", "Order Completed"], ["Product List Viewed", "productImpression"]),
        ("what", ["click"], ["impression"]),
        ("is_click", [1], [0]),
    ],
)
def test_impressions_are_shown_and_not_chosen(fit, column, sound, void):
    shown = init(PLAIN.assign(**{column: marked(sound, void)})).events["shown"]
    assert set(shown[column]) == set(map(str, void)) and fit() == pairs(LINES[~VOID])


def test_shown_lists_among_other_records_are_told_by_a_second_column(fit):
    events = [{"event": "item", "timestamp": LINES.time[0], "item": item} for item in set(LINES.item)]
    for line in LINES.itertuples():
        who = {"timestamp": line.time, "user": line.user}
        events.append(who | {"event": "ranking", "items": [{"id": "70100"}, {"id": line.item}]})
        events.append(
            who | {"event": "interaction", "type": ["purchase", "click"][line.line > 0], "item": line.item}
        )
    proposal = init(events)
    assert proposal.events["weights"] == {"click": 1, "purchase": 5} and "?" not in proposal.said
    assert proposal.events["shown"] == {"event": ["ranking"]} and fit() == pairs()


def orders():
    return [
        {
            "event": "Order Completed",
            "userId": lines.user.iloc[0],
            "timestamp": lines.time.iloc[0],
            "messageId": f"m{order}",
            "properties": {"order_id": order, "products": [{"product_id": item} for item in lines.item]},
        }
        for order, lines in LINES.groupby("order")
    ]


def test_a_refund_that_names_only_its_order_takes_it_back(fit):
    refunds = [
        {
            "event": "Order Refunded",
            "userId": line.user,
            "timestamp": "2024-07-01",
            "messageId": f"r{line.order}",
        }
        | {"properties": {"order_id": line.order}}
        for line in LINES[FIRST & VOID].itertuples()
    ]
    assert init(orders() + refunds).events["undo"] == ["Order Refunded"]
    fit()
    assert bought() == set(pairs(LINES[~VOID]))


def test_a_purchase_that_is_sent_twice_counts_once(fit):
    again = [event | {"messageId": f"again-{event['messageId']}"} for event in orders()[:5]]
    init(orders() + again)
    assert fit() == pairs()


def test_a_purchase_that_a_flat_log_has_twice_under_two_ids_counts_once(fit):
    again = PLAIN[VOID].assign(date="2024-07-01 10:00:00")
    log = pd.concat([PLAIN, again], ignore_index=True)
    init(log.assign(event="purchase", event_id=log.index, quantity=1))
    assert fit() == pairs()


def test_the_later_version_of_a_line_stands_whichever_is_read_last(fit):
    paid = PLAIN.assign(status="paid", updated_at=LINES.time)
    paid.assign(status=np.where(VOID, "cancelled", "paid"), updated_at="2024-08-01").to_csv(
        "1.csv", index=False
    )
    paid.to_csv("2.csv", index=False)
    assert init("*.csv").events["updated"] == "updated_at"
    fit()
    assert bought() == set(pairs(LINES[~VOID]))


def test_the_line_that_a_question_suggests_can_be_pasted_into_the_settings(fit):
    stars = cycled(1, 5, 3, 4, 5)
    said = init(PLAIN.assign(**{"how it was": stars})).said
    line = 'dismissed."how it was" = { lt = 3 }'
    assert line in said
    settings = Path("streamrec.toml")
    settings.write_text(settings.read_text().replace("[events]\n", f"[events]\n{line}\n"))
    assert fit() == pairs(LINES[stars >= 3])
