import json
from contextlib import closing

import pytest

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.ingestion.feeds import kafka
from streamrec.storage import Store, Unavailable
from tests.watching.broker import Broker
from tests.watching.conftest import ids, logged, post, rows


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
    broker.send([b"{", b"\xff", b"[1]", b"", b"[" * 100_000, {"user": "u"}, *rows(0)])
    report = json.loads(shop.run("fit", "--json"))
    assert (report["rejected"], report["events"]) == (6, len(rows(0)))
    assert "kafka:orders" in shop.run("info", "--rejected")


def framed(payload):
    """A message as Confluent's serializers write it."""
    return b"\0\0\0\0\7" + payload


def test_json_behind_a_schema_registrys_header_is_read_and_tombstones_are_no_rows(shop, broker):
    broker.send([None, *(framed(json.dumps(row).encode()) for row in rows(0)), None], partition=0)
    report = json.loads(shop.run("fit", "--json"))
    assert report["read"] == report["events"] == len(rows(0))


def test_a_watcher_gets_past_more_tombstones_than_a_batch_holds(shop, broker, watchers, monkeypatch):
    monkeypatch.setattr("streamrec.pipelines.watching.watcher.BATCH_ROWS", 40)
    broker.send([None] * 100 + rows(0), partition=0)
    watchers(shop).until(lambda: received(shop) == ids(rows(0)))


@pytest.mark.parametrize("count", [1, 30])
def test_fit_names_avro_and_protobuf_and_commits_nothing(shop, broker, count):
    broker.send([framed(b"\x04u1\x04p2")] * count)
    with pytest.raises(InputError, match=f"{count}: Avro or Protobuf"):
        shop.fit()
    assert shop.store.latest_version() == 0


def test_messages_that_fit_refused_are_learned_once_the_settings_are_right(shop, broker):
    broker.send(rows(0))
    shop.values["events"]["item"] = "product"
    with pytest.raises(InputError, match="36 of 36 messages were rejected"):
        shop.fit()
    shop.values["events"]["item"] = "item"
    shop.fit()
    assert received(shop) == ids(rows(0))


def test_a_watcher_holds_a_topic_of_bad_messages_back_until_good_ones_outweigh_them(shop, broker, watchers):
    watcher = watchers(shop)
    broker.send([b"{"] * 20, partition=0)
    watcher.until(lambda: watcher.metric("problems"))
    post(shop, events=rows(1))
    watcher.until(lambda: received(shop) == ids(rows(1)))
    assert not shop.store.head().part("kafka").state
    broker.send(rows(0), partition=0)
    watcher.until(lambda: received(shop) == ids(rows(0) + rows(1)))
    assert (watcher.metric("problems"), watcher.metric("rows_total", fate="rejected")) == (0, 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fail", "mend", "words"),
    [
        (lambda at: at.refuse_reading(10_000), lambda at: at.refuse_reading(0), "authorization failed"),
        (lambda at: at.lead(0, -1), lambda at: at.lead(0, 1), "has no leader"),
    ],
    ids=["revoked", "leaderless"],
)
def test_messages_that_cannot_be_read_are_a_lasting_problem_and_a_growing_lag(
    shop, broker, watchers, capsys, fail, mend, words
):
    broker.allow_leaderless()
    watcher = watchers(shop)
    broker.send(rows(0), partition=0)
    watcher.until(lambda: received(shop))
    fail(broker)
    watcher.until(lambda: watcher.metric("problems"))
    if "authorization" in words:
        broker.send(rows(1), partition=0)
    watcher.until(lambda: not watcher.metric("problems") or watcher.metric("lag_seconds") > 5)
    assert watcher.metric("problems")
    assert words in capsys.readouterr().err
    mend(broker)
    if "leader" in words:
        broker.send(rows(1), partition=0)
    watcher.until(lambda: not watcher.metric("problems") and watcher.metric("lag_seconds") < 3)
    watcher.until(lambda: received(shop) == ids(rows(0) + rows(1)))


@pytest.mark.slow
def test_a_right_to_read_that_comes_back_ends_the_problem_of_a_quiet_topic(shop, broker, watchers):
    watcher = watchers(shop)
    broker.send(rows(0), partition=0)
    watcher.until(lambda: received(shop))
    broker.refuse_reading(10_000)
    watcher.until(lambda: watcher.metric("problems"))
    broker.refuse_reading(0)
    watcher.until(lambda: not watcher.metric("problems"))
    assert received(shop) == ids(rows(0))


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
@pytest.mark.parametrize("job", ["fit", "watch"])
def test_messages_that_the_broker_deleted_unread_are_reported(shop, broker, watchers, job):
    broker.send(rows(0), partition=0)
    shop.fit()
    for row in rows(1):
        broker.send([row | {"padding": "x" * 400_000}], partition=0)
    if job == "fit":
        output = shop.run("fit")
        assert f"deleted up to {2 * len(rows(0)) - len(received(shop))} messages" in output
    else:
        watcher = watchers(shop)
        watcher.until(lambda: rows(1)[-1]["id"] in received(shop))
        assert watcher.metric("messages_lost_total") == 2 * len(rows(0)) - len(received(shop)) > 0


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
