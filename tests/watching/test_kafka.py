import json
from contextlib import closing

import pytest

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.ingestion.feeds import kafka
from streamrec.storage import Store, Unavailable
from tests.watching.broker import Broker
from tests.watching.conftest import ids, logged, rows


@pytest.fixture(autouse=True)
def topic(shop, broker):
    """No event ids, so only the offsets can keep an event from being doubled."""
    del shop.values["events"]["path"]
    shop.values["kafka"] = broker.settings
    shop.values["events"]["basket"] = shop.values["events"].pop("id")


def received(shop):
    return logged(shop, "basket")


def test_fit_reads_what_the_topic_holds_and_then_only_what_is_new(shop, broker):
    for partition in range(2):
        broker.send(rows(partition), partition=partition)
    version = shop.fit().version
    assert shop.fit().version == version
    broker.send(rows(2))
    shop.fit()
    assert received(shop) == ids(rows(0) + rows(1) + rows(2))


@pytest.mark.slow
def test_a_malformed_message_is_a_rejected_row(shop, broker):
    broker.send([b"{", b"\xff", b"[1]", None, b"[" * 100_000, {"user": "u"}, *rows(0)])
    report = json.loads(shop.run("fit", "--json"))
    assert (report["rejected"], report["events"]) == (6, len(rows(0)))
    assert "kafka:orders" in shop.run("info", "--rejected")


def test_a_restarted_watcher_goes_on_from_the_offsets_in_the_store(shop, broker, watchers):
    for number in range(2):
        broker.send(rows(number))
        watchers(shop).until(lambda: len(received(shop)) >= len(rows(0)) * (number + 1))  # noqa: B023
    assert received(shop) == ids(rows(0) + rows(1))


def test_messages_whose_commit_failed_are_read_again(shop, broker, watchers, monkeypatch):
    def refuse(store, draft):
        refused.append(draft.totals.events)
        raise Unavailable("The disk is full.")

    watcher, refused = watchers(shop), []
    broker.send(rows(0))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit", refuse)
        watcher.until(lambda: any(refused))
    watcher.until(lambda: len(received(shop)) >= len(rows(0)))
    assert received(shop) == ids(rows(0))


@pytest.mark.slow
def test_a_watcher_reports_a_broker_that_is_down_and_resumes_after_its_restart(
    shop, broker, watchers, capsys
):
    watcher = watchers(shop)
    broker.send(rows(0))
    watcher.until(lambda: received(shop))
    broker.stop()
    watcher.until(lambda: f"Cannot reach Kafka at {broker.address}" in capsys.readouterr().err)
    assert watcher.metric("problems")
    broker.start()
    broker.send(rows(1))
    watcher.until(lambda: len(received(shop)) >= 2 * len(rows(0)) and not watcher.metric("problems"))
    assert received(shop) == ids(rows(0) + rows(1))


@pytest.mark.slow
def test_fit_names_a_broker_that_is_down_and_commits_nothing(shop, broker, monkeypatch):
    monkeypatch.setattr(kafka, "PATIENCE_SECONDS", 1)
    broker.stop()
    with pytest.raises(InputError, match=broker.address):
        shop.fit()
    assert shop.store.latest_version() == 0


@pytest.mark.slow
@pytest.mark.parametrize("messages", [0, 5, 72])
def test_a_topic_that_was_made_anew_is_refused_until_it_gets_another_name(shop, broker, messages):
    broker.send(rows(0), partition=0)
    shop.fit()
    with closing(Broker()) as other:
        other.send(new := (rows(1) + rows(2))[:messages], partition=0)
        shop.values["kafka"] = other.settings
        with pytest.raises(InputError, match=r"kafka\.name"):
            shop.fit()
        shop.values["kafka"]["name"] = "second"
        shop.fit()
    assert received(shop) == ids(rows(0) + new)


@pytest.mark.slow
def test_messages_that_the_broker_deleted_unread_are_reported(shop, broker):
    broker.send(rows(0), partition=0)
    shop.fit()
    for row in rows(1):
        broker.send([row | {"padding": "x" * 400_000}], partition=0)
    output = shop.run("fit")
    assert f"deleted up to {2 * len(rows(0)) - len(received(shop))} messages" in output


@pytest.mark.slow
def test_options_are_checked_and_stay_out_of_the_store(shop, broker):
    shop.values["kafka"]["options"] = {"enable": {"auto.commit": True}}
    with pytest.raises(SettingsError, match=r"enable\.auto\.commit cannot be set"):
        shop.fit()
    shop.values["kafka"]["options"] = {"no.such.thing": 1}
    with pytest.raises(SettingsError, match=r"kafka\.options.*no\.such\.thing"):
        shop.fit()
    shop.values["kafka"]["options"] = {"sasl": {"password": "hush-hush"}}
    broker.send(rows(0))
    shop.fit()
    assert not any(b"hush-hush" in content for content in shop.files().values())
