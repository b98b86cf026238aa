import threading

import pandas as pd
import pytest

from streamrec.pipelines.ingestion.feeds import reception
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Unavailable
from tests.fitting.shop import day
from tests.watching.conftest import ids, logged, post, rows


@pytest.fixture
def backlog(shop, monkeypatch):
    """`backlog(*requests)` gives their futures. They arrive while the write of day 0 waits for the disk."""
    writing, release, put = threading.Event(), threading.Event(), Inbox.put
    desk = reception.Reception(shop.store, shop.settings, "events")

    def slow_put(inbox, subject, events):
        writing.set()
        release.wait(120)
        if any(event["user"] == "full disk" for event in events):
            raise Unavailable("No space left")
        put(inbox, subject, events)

    def send(*requests, cancel=()):
        answers = [desk.receive(rows(0))]
        writing.wait(120)
        answers += map(desk.receive, requests)
        for number in cancel:
            answers[1 + number].cancel()
        assert not answers[0].done()
        release.set()
        assert answers[0].result(120) == ([], [])
        return answers[1:]

    monkeypatch.setattr(Inbox, "put", slow_put)
    return send


def test_requests_that_waited_together_share_a_file(shop, backlog):
    assert [answer.result(120) for answer in backlog(rows(1), [], rows(2))] == [([], [])] * 3
    assert len(shop.files("inbox/*")) == 2
    shop.fit()
    assert logged(shop) == ids(rows(0) + rows(1) + rows(2))


def test_each_request_of_a_group_hears_of_its_own_bad_rows(shop, backlog):
    answers = backlog(rows(1), [rows(2)[0], 7])
    assert [answer.result(120).rejected for answer in answers] == [
        [],
        [{"index": 1, "reason": "not a JSON object"}],
    ]
    shop.fit()
    assert logged(shop) == ids(rows(0) + rows(1) + rows(2)[:1])


def test_a_failed_write_fails_its_whole_group_and_no_other(backlog, monkeypatch):
    monkeypatch.setattr(reception, "GROUP_ROWS", 2)
    good = rows(1)[0]
    answers = backlog([good], [good | {"user": "full disk"}], [good])
    assert [isinstance(answer.exception(120), Unavailable) for answer in answers] == [True, True, False]


def test_a_request_that_was_given_up_does_not_strand_the_others(shop, backlog):
    assert backlog(rows(1), rows(2), cancel=[0])[1].result(120) == ([], [])
    shop.fit()
    assert logged(shop) == ids(rows(0) + rows(2))


def test_each_request_of_a_group_hears_of_its_own_skipped_rows(shop):
    shop.values["events"] |= {"type": "type", "weights": {"purchase": 1}}
    good, odd = (rows(1)[0] | {"type": kind} for kind in ("purchase", "wish"))
    desk = reception.Reception(shop.store, shop.settings, "events")
    verdicts = desk._store_good([[good, odd], [good], [odd, good, odd]])
    assert [[row["index"] for row in verdict.skipped] for verdict in verdicts] == [[1], [], [0, 2]]


def test_a_small_number_is_no_time_in_a_log_with_real_times(shop):
    unknown = {"id": "e", "user": "u", "item": "tea", "time": 0}
    model = shop.fit(0)
    assert [row["index"] for row in post(shop, events=[unknown])["rejected"]] == [0]
    with pytest.warns(UserWarning, match="not a time"):
        assert model.learn(pd.DataFrame([unknown])).rejected == 1
    shop.write("late.csv", day(1)[:1].assign(time=0))
    shop.fit()
    assert logged(shop) == ids(rows(0)) and shop.store.head().totals.rejected == 1
