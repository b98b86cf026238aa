"""A request's checks and its description follow from its one definition."""

import pickle

import pytest
from pydantic import TypeAdapter

from streamrec import StreamrecError, examples
from streamrec.requests import REQUESTS


def test_a_call_travels_and_gives_the_methods_answer():
    model = examples.model()
    call = REQUESTS["recommend"].call(
        {"user": "ada", "exclude": iter(["sauce"]), "where": {"brand": "north"}}
    )
    assert pickle.loads(pickle.dumps(call))(model).items == ["spaghetti"]


@pytest.mark.parametrize("name", REQUESTS)
def test_each_parameter_has_a_meaning_and_a_json_schema(name):
    assert REQUESTS[name].summary
    for parameter in REQUESTS[name].parameters.values():
        assert parameter.meaning
        assert TypeAdapter(parameter.json).json_schema()


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [("recommend", {"were": {}}, "were: .*Did you mean 'where'"), ("explain", {"user": 1}, "item: .*needs")],
)
def test_an_unknown_or_missing_argument_is_named(name, given, words):
    with pytest.raises(StreamrecError, match=words):
        REQUESTS[name].call(given)
