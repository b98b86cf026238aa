"""The grammar of conditions, on a table's cells."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamrec import StreamrecError
from streamrec.conditions import read_conditions, refuse_comparison
from streamrec.rows.matching import matching_rows

TABLE = pa.table(
    {
        "brand": ["North", "south", None, "own|NORTH", "Gro\u0308ße"],
        "price": ["2", "4.99", "5,00 €", "", "free"],
        "stock": [0, 3, None, 10, 1],
        "day": [dt.date(2024, 1, day) for day in range(1, 6)],
    }
)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"brand": "north"}, [0, 3]),
        ({"brand": ["SOUTH", "größe"]}, [1, 4]),
        ({"brand": []}, []),
        ({"brand": {"contains": "ORT"}}, [0, 3]),
        ({"brand": {"contains": ["sou", "ÖSS"]}}, [1, 4]),
        ({"brand": {"not": {"contains": "th"}}}, [2, 4]),
        ({"brand": {"contains": "th", "not": {"contains": "own"}}}, [0, 1]),
        ({"brand": {"not": ["own", "south"]}}, [0, 2, 4]),
        ({"brand": ""}, [2]),
        ({"brand": {"not": ""}}, [0, 1, 3, 4]),
        ({"price": {"gte": 2, "lt": 5}}, [0, 1]),
        ({"price": {"gt": 2, "lte": "5"}}, [1, 2]),
        ({"price": {"lt": 9, "not": 2.0}}, [1, 2]),
        ({"price": np.array([5, 2])}, [0, 2]),
        ({"stock": {"gt": 0}, "brand": {"not": "own"}}, [1, 4]),
        ({"day": {"gt": "2024-01-02", "lte": dt.date(2024, 1, 4)}}, [2, 3]),
    ],
)
def test_rows_pass_all_their_conditions(conditions, rows):
    assert np.flatnonzero(matching_rows(TABLE, read_conditions("keep", conditions), 5)).tolist() == rows


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ("price < 5", "a dict by column"),
        ({"price": (2, 5)}, '{"price": {"gte": 2, "lte": 5}}'),
        ({"price": range(2, 5)}, "ambiguous for 'price'"),
        ({"price": {"<": 5}}, "'<' is no comparison for 'price'. Write 'lt'"),
        ({"price": {"between": [2, 5]}}, "'between' .* gt, gte, lt, lte, not"),
        ({"price": {"lt": "cheap"}}, "'lt' for 'price' takes a number"),
        ({"price": {"lt": float("nan")}}, "takes a number"),
        ({"price": {"lt": True}}, "takes a number"),
        ({"price": {}}, "'price' is empty"),
        ({"brand": {"not": {"not": "own"}}}, "'brand' takes a value or a list"),
        ({"brand": ["north", pd.NA]}, "'brand' takes a value or a list"),
        ({"brand": list(range(100_001))}, "the most is 100,000"),
        (dict.fromkeys(range(33), "x"), "the most is 32"),
    ],
)
def test_a_wrong_condition_is_named(conditions, words):
    with pytest.raises(StreamrecError, match=f"^keep: .*{words}"):
        read_conditions("keep", conditions)


@pytest.mark.parametrize(
    ("text", "form"),
    [("<5", '"lt": 5'), (">= 2.5", '"gte": 2.5'), ("2-5", '"gte": 2, "lte": 5'), ("10+", '"gte": 10')],
)
def test_a_comparison_in_text_is_shown_its_right_form(text, form):
    with pytest.raises(StreamrecError, match=f'{{"price": {{{form}}}}}'):
        refuse_comparison("where", "price", text)
