"""Experiments behind the service and HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w

import streamrec
from streamrec.storage import Store, exposures
from tests.experiments.shop import HOLDOUT, SHOWN, fit, numbered, rows, settings_in, show
from tests.processes import until
from tests.serving.shop import metric, serving


def test_replicas_agree_with_the_library_and_each_exposure_is_recorded_once(tmp_path, client):
    model = fit(settings_in(tmp_path), client)
    with streamrec.serve(store := model.settings.store, client=client, replicas=2) as service:
        assert show(service, numbered(30)) == show(model, numbered(30), record=False)
    assert sum(file.rows for file in exposures.current_files(Store(store), model.commit)) == 30


@pytest.mark.slow
def test_two_services_with_two_replicas_give_one_result_and_one_report(tmp_path, client):
    store = fit(settings := settings_in(tmp_path), client).settings.store
    for _ in range(2):
        with streamrec.serve(store, client=client, replicas=2) as service, ThreadPoolExecutor(4) as callers:
            pages = callers.map(lambda user: service.page(user, ["home"], at=SHOWN)["home"], numbered(30))
            firsts = {user: top.items[0] for user, top in zip(numbered(30), pages) if top.arm == "model"}
    fit(settings, client, rows(*({"user": user, "item": item} for user, item in firsts.items())))
    frame = streamrec.experiment(store, "test", client=client).to_frame()
    assert frame[["users", "buyers"]].to_numpy().tolist() == [[30 - len(firsts), 0], [len(firsts)] * 2]
    total = streamrec.report(store, client=client).to_json()["total"]
    assert (total["lists"], total["shown"], total["bought"]) == (60, 6 * len(firsts), len(firsts))


def test_http_takes_up_and_records_an_experiment_that_only_the_settings_file_has(tmp_path, client):
    def home(user, **more):
        return http.post("/v1/page", json={"user": user, "shelves": ["home"], **more}).json()["shelves"][
            "home"
        ]

    fit(settings := settings_in(tmp_path), client)
    (config := tmp_path / "streamrec.toml").write_text(tomli_w.dumps(settings))
    with serving(config, client) as http:
        assert home("early")["arm"] in HOLDOUT
        config.write_text(tomli_w.dumps(settings_in(tmp_path, {"short": {"n": 1}, "usual": {}})))
        until(lambda: home("preview", record=False)["arm"] not in HOLDOUT)
        assert {(top["arm"], len(top["items"])) for top in map(home, numbered(12))} == {
            ("short", 1),
            ("usual", 3),
        }
        assert metric(http.get("/metrics").text, "streamrec_exposures_lost_total") == 0
    for target in (settings["store"], config):
        frame = streamrec.experiment(target, "test", client=client).to_frame()
        assert (list(frame.index), frame["users"].sum()) == (["short", "usual"], 12)
