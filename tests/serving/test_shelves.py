"""Pages over HTTP, and shelves that change while a service runs."""

import pytest

import streamrec
from streamrec.errors import RequestError
from tests.processes import until
from tests.serving.shop import SETTINGS, metric, serving, write_orders

SHELVES = '[shelves.home]\nn = {}\n[shelves.cart]\nkind = "similar"\nn = 2\n'
WRONG = {
    "not a TOML": "[shelves.home\n",
    "colour": '[shelves.home]\nwhere = { colour = "red" }\n',
    "p404": '[shelves.home]\npin = { 1 = "p404" }\n',
}


def write(shop, shelves):
    (shop / "streamrec.toml").write_text(SETTINGS.format(store="shop.store") + shelves)
    return shop / "streamrec.toml"


def home(http):
    return http.post("/v1/page", json={"user": "u1", "shelves": ["home"]}).json()["shelves"]["home"]


def test_a_page_over_http_is_the_librarys(shop, client):
    model = streamrec.fit(write(shop, SHELVES.format(3)), client=client, quiet=True)
    body = {"user": "u1", "shelves": ["cart", "home"], "context": ["p4"]}
    with serving(shop / "streamrec.toml", client) as http:
        answer = http.post("/v1/page", json=body).json()
    assert list(answer["shelves"]) == ["cart", "home"]
    assert answer == {"shelves": {name: top.to_json() for name, top in model.page(**body).items()}}


def test_a_service_takes_up_changed_shelves_and_keeps_the_last_good_ones(shop, client, caplog):
    with serving(config := write(shop, SHELVES.format(3)), client) as http:
        assert len(home(http)["items"]) == 3  # which no commit holds
        for n, (cause, wrong) in enumerate(WRONG.items(), 4):
            write(shop, SHELVES.format(n))
            until(lambda: len(home(http)["items"]) == n)  # noqa: B023
            until(lambda: not metric(http.get("/metrics").text, "streamrec_shelves_refused"))
            write(shop, wrong)
            until(lambda: metric(http.get("/metrics").text, "streamrec_shelves_refused"))
            assert (len(home(http)["items"]), caplog.text.count(cause)) == (n, 1)
        write_orders(shop, day=1)
        version = streamrec.fit(config, client=client, rebuild=True, quiet=True).version
        until(lambda: home(http)["version"] == version)
        assert len(home(http)["items"]) == n


@pytest.mark.parametrize("target", ["shop.store", "streamrec.toml"])
def test_a_service_in_python_follows_the_shelves_of_its_store_or_its_file(shop, client, target):
    def has_home():
        try:
            return len(service.page("u1", ["home"])["home"]) == 3
        except RequestError:
            return False

    with streamrec.serve(shop / target, client=client) as service:
        assert not has_home()
        config = write(shop, SHELVES.format(3))
        if target == "shop.store":
            streamrec.fit(config, client=client, quiet=True)
        until(has_home)
