"""The command line's start, and the commands that print lists."""

import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import streamrec
from streamrec.pipelines.cli.main import app
from tests.ranking.shops import catalogue, frame, random_log, settings_for

HOSTILE = "[bold]\x1b[31mred grün"


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    kinds, settings = catalogue(40, 5), settings_for(tmp_path_factory.mktemp("shop") / "store", ["kind"])
    items = pd.DataFrame({"item": list(kinds), "kind": list(kinds.values()), "name": HOSTILE})
    items["price"] = range(len(items))
    settings["items"] |= {"name": "name", "fields": ["price"]}
    settings["shelves"] = {
        "home": {"n": 3, "boost": [{"where": {"kind": "k1"}, "times": 99}]},
        "cart": {"kind": "similar", "n": 2},
    }
    streamrec.fit(settings, events=frame(random_log(0)), items=items, client=client, quiet=True)
    return str(settings["store"])


def printed(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_help_imports_neither_dask_nor_numba():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "streamrec", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "recommend" in ran.stdout
    assert "typer" in imported
    assert not imported & {"dask", "numba", "pandas", "numpy"}


def test_recommend_and_similar_print_the_librarys_lists(store):
    model = streamrec.load(store)
    options = ["--user", "u1", "-n", "3", "--context", "i2", "--where", "kind=k1", "--where", "kind=k3"]
    expected = model.recommend("u1", 3, context="i2", where={"kind": ["k1", "k3"]})
    assert json.loads(printed("recommend", store, *options, "--json")) == expected.to_json()
    assert json.loads(printed("similar", store, "i1", "--json")) == model.similar("i1").to_json()


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("--where kind!=k1 --where kind!=k2", {"where": {"kind": {"not": ["k1", "k2"]}}}),
        ("--where price>=2 --where price<9", {"where": {"price": {"gte": 2, "lt": 9}}}),
        ('--where {"price":{"gt":30}}', {"where": {"price": {"gt": 30}}}),
        ("--boost price<=3:50", {"boost": [{"where": {"price": {"lte": 3}}, "times": 50}]}),
        ("--boost by:price^0.5 --variety 0.5", {"boost": [{"by": "price", "power": 0.5}], "variety": 0.5}),
        ("--where kind~K --where kind!~1", {"where": {"kind": {"contains": "k", "not": {"contains": "1"}}}}),
        (
            "--fields price,kind --user u1 --exclude-bought",
            {"fields": ["price", "kind"], "user": "u1", "exclude_bought": True},
        ),
        (
            "--pin 2=i7 --exclude i1 --max-per kind=1",
            {"pin": {2: "i7"}, "exclude": ["i1"], "max_per": {"kind": 1}},
        ),
    ],
)
@pytest.mark.parametrize("command", ["recommend", "similar i3 i4", "alternatives i3", "trending", "newest"])
def test_a_rule_on_the_command_line_is_the_librarys(store, command, words, arguments):
    name, *items = command.split()
    expected = getattr(streamrec.load(store), name)(*[items] * bool(items), **arguments)
    assert json.loads(printed(name, store, *items, *words.split(), "--json")) == expected.to_json()


def test_the_command_line_gives_the_librarys_values(store):
    values = json.loads(printed("recommend-values", store, "kind", "--user", "u1", "-n", "2", "--json"))
    assert values == streamrec.load(store).recommend_values("u1", "kind", 2).to_json()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--where kind=k1 --where kind!=k2", "either its values or comparisons"),
        ("--where {kind}", "is not JSON"),
        ("--where margin>5", "add it to items.fields"),
        ("--where price<cheap", "takes a number"),
        ("--boost kind=k1", "CONDITION:TIMES"),
        ("--pin i7", "POSITION=ITEM"),
        ("--pin 1=i7 --pin 1=i8", "given twice"),
        ("--max-per kind", "ATTRIBUTE=COUNT"),
        ("--shelf hoem", "Did you mean 'home'"),
    ],
)
def test_a_wrong_rule_is_named(store, words, cause):
    with pytest.raises(streamrec.StreamrecError, match=cause):
        printed("recommend", store, *words.split())


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("--only-bought", {"only_bought": True}),
        ("--exclude-bought", {"exclude_bought": True}),
        ("--exclude-bought-days 0.5", {"exclude_bought": 0.5}),
        ("--context i2 --repeat-context", {"context": ["i2"], "repeat_context": True}),
    ],
)
def test_a_flag_about_the_user_is_the_librarys(store, words, arguments):
    expected = streamrec.load(store).recommend("u1", 40, **arguments).to_json()
    assert (
        json.loads(printed("recommend", store, "--user", "u1", "-n", "40", *words.split(), "--json"))
        == expected
    )


def test_page_and_shelf_print_the_librarys_shelves(store):
    page = streamrec.load(store).page("u1", ["home", "cart"], context=["i2"])
    visit = ["--user", "u1", "--context", "i2"]
    answer = json.loads(printed("page", store, "home", "cart", *visit, "--json"))
    assert answer == {"shelves": {name: top.to_json() for name, top in page.items()}}
    assert (
        json.loads(printed("recommend", store, "--shelf", "home", *visit, "--json")) == page["home"].to_json()
    )
    why = json.loads(printed("recommend", store, "--shelf", "home", *visit, "--json", "--explain"))
    assert [sum(parts.values()) for parts in why["explanations"]] == pytest.approx(why["scores"])
    assert "[cart]" in printed("page", store, "home", "cart", *visit)


def test_a_printed_list_gives_reasons_and_shows_names_as_text(store):
    text = printed("recommend", store, "--user", "u1", "--explain")
    model = streamrec.load(store)
    assert model.explain("u1", model.recommend("u1").items[0]).reasons()[0].split()[0] in text
    assert "[bold]\\x1b[31mred" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["recommend", "nowhere"], "nowhere"),
        (["recommend", "nowhere", "--where", "kind"], "ATTRIBUTE=VALUE"),
        (["fit", "none.toml"], "none.toml"),
    ],
)
def test_a_mistake_gives_one_message_and_no_traceback(words, cause, tmp_path):
    ran = subprocess.run(
        [sys.executable, "-m", "streamrec", *words], capture_output=True, text=True, cwd=tmp_path
    )
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (1, "", 1)
    assert cause in ran.stderr
    assert not list(tmp_path.iterdir())


def test_a_settings_file_stands_for_its_store(store, tmp_path):
    config = tmp_path / "streamrec.toml"
    config.write_text(f'store = "{store}"\n[events]\nuser = "user"\nitem = "item"\ntime = "time"')
    assert printed("similar", str(config), "i1") == printed("similar", store, "i1")


def test_an_unknown_context_item_is_named(store):
    ran = CliRunner().invoke(app, ["recommend", store, "--context", "i2", "--context", "i2x"])
    assert ran.stderr == "The store has no item 'i2x', so the context leaves it out.\n"


def test_a_guests_list_is_announced_only_if_neither_id_is_known(tmp_path, client):
    log = pd.DataFrame({"user": [None], "browser": ["b-17"], "item": ["tea"], "time": ["2024-03-25"]})
    events = {"user": "user", "visitor": "browser", "item": "item", "time": "time"}
    store = str(tmp_path / "store")
    streamrec.fit({"store": store, "events": events}, events=log, client=client, quiet=True)

    def output(*words):
        return CliRunner().invoke(app, ["recommend", store, *words], catch_exceptions=False).output

    assert "guest's list" not in output("--user", "new", "--visitor", "b-17")
    assert "no visitor 'b-18', so this is a guest's list" in output("--visitor", "b-18")
    assert "no user 'new', so this is a guest's list" in output("--user", "new")


def test_a_piped_list_has_one_line_an_item(store):
    assert len(printed("recommend", store, "--user", "u1", "--explain").splitlines()) == 11


@pytest.mark.slow
def test_output_that_cannot_be_spelled_or_written_gives_no_traceback(store):
    command = [sys.executable, "-m", "streamrec", "recommend", store]
    ran = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (ran.returncode, rb"gr\xfcn" in ran.stdout) == (0, True)
    with open("/dev/full", "w") as full:
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ran.returncode
    assert "No space left" in ran.stderr
    assert "Traceback" not in ran.stderr


def test_a_list_imports_no_library_that_only_fitting_needs(store):
    words = [sys.executable, "-v", "-m", "streamrec", "recommend", store, "--user", "u1", "--json"]
    ran = subprocess.run(words, capture_output=True, text=True)
    imported = set(re.findall(r"^import '(\w+)' #", ran.stderr, re.MULTILINE))
    assert json.loads(ran.stdout) == streamrec.load(store).recommend("u1").to_json()
    assert "numba" in imported
    assert not imported & {"dask", "pandas", "river", "sklearn", "zarr"}
