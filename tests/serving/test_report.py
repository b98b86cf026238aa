"""The shelf report, from a service and over HTTP."""

import pytest

import streamrec
from streamrec.errors import ClusterError
from tests.serving.shop import serving, write_orders


def test_the_library_the_service_and_http_give_one_report_that_is_never_old(shop, client):
    config, store = shop / "streamrec.toml", shop / "shop.store"
    config.write_text(config.read_text() + "[shelves.home]\nn = 5\n")
    with serving(config, client) as http:
        assert http.post("/v1/report", json={}).json()["rows"] == []
        for user in ("u1", "u2"):
            http.post("/v1/page", json={"user": user, "shelves": ["home"], "at": "2024-01-01T12:00"})
        assert http.post("/v1/report", json={}).json()["total"]["shown"] == 10
        write_orders(shop, day=1)
        streamrec.fit(config, client=client, quiet=True)
        answer = http.post("/v1/report", json={"days": 3, "window_days": 2}).json()
        refused = http.post("/v1/report", json={"days": 0})
    assert (refused.status_code, refused.json()["field"]) == (422, "days")
    assert answer["total"]["bought"]
    assert answer == streamrec.report(store, days=3, window_days=2, client=client).to_json()
    with streamrec.serve(config, client=client) as service:
        assert service.report(days=3, window_days=2).to_json() == answer
    with pytest.raises(ClusterError, match="closed"):
        service.report()
