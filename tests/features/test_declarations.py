"""Declaring counters and inputs, and the example of that in the docs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamrec.features.columns import Columns
from streamrec.features.families.user_counters import HISTORY
from streamrec.jit.cache import cache_folder
from streamrec.ranking import layout
from streamrec.ranking.ranker import RECIPE

ROOT = Path(__file__).parents[2]
FAMILY = "streamrec/features/families/user_counters.py"

USE_OF_THE_EXAMPLE = """
import pickle
import numpy as np
import pytest
from streamrec.ranking.layout import INPUT_NAMES
from streamrec.ranking.shortlists import FEATURES
from tests.naive.ranker import history_inputs
from tests.ranking.shops import catalogue, inputs_of, learned, query_of, random_log

kinds, log = catalogue(40, 5), random_log(0, baskets=200, users=4)
model = pickle.loads(pickle.dumps(learned(log, kinds)))  # which goes through the arrays of a snapshot
gaps = {}
for item, inputs in zip(kinds, inputs_of(query_of(model, "u1", day=63), range(40))[1]):
    days = [day for user, items, day in log if user == "u1" and item in items]
    gaps[item] = days[-1] - days[-2] if len(days) > 1 else 0
    expected = history_inputs(log, "u1", item, kinds, 63) | {"days between the last two": gaps[item]}
    for name, count in expected.items():
        assert inputs[INPUT_NAMES.index(name)] == pytest.approx(np.log2(1 + count), abs=2e-4), name
assert max(gaps.values()) > 1
assert "days between the last two" in FEATURES
assert "the gap between its purchases" in str(model.explain("u1", max(gaps, key=gaps.get)))
"""


def with_the_example(folder):
    """Copy the package to a folder, and make the changes that the docs show in the family's file."""
    shutil.copytree(ROOT / "streamrec", folder / "streamrec", ignore=shutil.ignore_patterns("__pycache__"))
    source = (folder / FAMILY).read_text()
    changes = re.findall(r"^```diff\n(.*?)^```", (ROOT / "docs/contributing.md").read_text(), re.M | re.S)
    assert len(changes) == 4
    for change in changes:
        lines = change.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if not line.startswith("+"))
        assert source.count(before) == 1, before
        source = source.replace(before, "".join(line[1:] for line in lines))
    (folder / FAMILY).write_text(source)


def run_in(folder, code):
    places = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "STREAMREC_CACHE": str(cache_folder())}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=os.environ | places, capture_output=True, text=True)


def test_the_counter_in_the_docs_is_new_and_outdates_snapshots(tmp_path):
    assert "days between the last two" not in layout.INPUT_NAMES
    with_the_example(tmp_path)
    done = run_in(tmp_path, "from streamrec.ranking.ranker import RECIPE; print(RECIPE)")
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) != RECIPE


@pytest.mark.slow
def test_the_counter_in_the_docs_is_counted_stored_and_explained_and_harms_no_other(tmp_path):
    with_the_example(tmp_path)
    done = run_in(tmp_path, USE_OF_THE_EXAMPLE)
    assert done.returncode == 0, done.stderr


def test_a_column_beyond_the_width_of_its_row_is_an_error_at_import(tmp_path):
    with_the_example(tmp_path)
    with open(tmp_path / FAMILY, "a") as source:
        source.write('LATE = ITEM_ENTRY.add("late")\n')
    done = run_in(tmp_path, "import streamrec.ranking.ranker")
    assert "Declare the column 'late' of the item entry before `close()`" in done.stderr


def test_a_row_that_another_extends_takes_no_more_columns():
    short = Columns("short")
    short.add("key")
    longer = Columns("longer", extends=short)
    assert (longer.add("pair", width=2), longer.close()) == (1, 3)
    with pytest.raises(ValueError, match="fixed its width at 1"):
        short.add("count")


@pytest.mark.parametrize(("name", "width", "fault"), [("key", 1, "already has"), ("none", 0, "1 or more")])
def test_a_column_that_would_share_its_words_is_refused(name, width, fault):
    row = Columns("row")
    row.add("key")
    with pytest.raises(ValueError, match=fault):
        row.add(name, width)


def test_an_input_that_comes_after_the_layout_is_refused():
    with pytest.raises(ValueError, match="in its family's file"):
        HISTORY.input("late")
