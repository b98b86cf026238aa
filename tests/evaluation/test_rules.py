from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamrec.pipelines.evaluation import cases
from streamrec.pipelines.evaluation.cutting import cut_log
from streamrec.pipelines.evaluation.rules import apply_rules
from streamrec.pipelines.evaluation.sources import Log
from streamrec.pipelines.ingestion import Sizes
from streamrec.pipelines.ingestion.sort import order_blocks
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.partitions import Partitions
from streamrec.records import BLOCK, basket_bounds
from streamrec.rows import records_of
from streamrec.settings import read_settings
from streamrec.storage import Store
from tests.evaluation.shops import START, orders, settings_in
from tests.naive.rules import rule_scores


def block_of(frame, folder, first=0):
    return records_of(frame, read_settings(settings_in(folder)), first).block


def cut_in_pieces(block, folder, baskets_a_block, **events):
    names = read_settings(settings_in(folder, events=events)).events
    store, bounds = Store(folder), basket_bounds(block)
    edges = [*bounds[:-1:baskets_a_block], len(block)]
    refs = [store.write_table("block", block[start:end]) for start, end in zip(edges, edges[1:])]  # noqa: RUF007
    tables = {"block": refs, "items": [], "users": []}
    return cut_log(Log(store, tables, len(bounds) - 1, False, False, "", []), None, names)


@pytest.mark.parametrize("baskets_a_block", [37, 1000])
def test_every_rule_equals_its_slow_twin(tmp_path, baskets_a_block):
    block = block_of(orders(baskets=400, users=110, items=200), tmp_path)
    log = cut_in_pieces(block, tmp_path, baskets_a_block)
    census = cases.take_census(log)
    chosen, _ = cases.choose_cases(log, census)
    found = apply_rules(log, census, chosen)
    events = list(zip(*(block[name].to_pylist() for name in ("user_hash", "item_hash", "time"))))
    assert {case.history == 0 for case in chosen} == {True, False}
    for number, case in enumerate(chosen):
        user = events[case.row][0]
        had = {item for owner, item, _ in events[: case.row] if owner == user}
        assert case.taken == {item for _, item, _ in events[case.row : case.row + 3]}
        assert found.new[number] == case.taken - had
        for rule, scores in rule_scores(events[: case.row], user, case.time).items():
            lists = found.lists[rule][number]
            for listed, barred in ((lists.all, set()), (lists.new, had)):
                best = sorted((score for item, score in scores.items() if item not in barred), reverse=True)
                assert [scores[item] for item in listed] == pytest.approx(best[:10], rel=1e-9)
                assert len(set(listed) - barred) == 10


def test_cases_are_evenly_spaced_baskets_of_returning_users(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "RETURNING", 12)
    block = block_of(orders(baskets=400, users=5), tmp_path)
    log = cut_in_pieces(block, tmp_path, 23)
    rows = [case.row for case in cases.choose_cases(log, cases.take_census(log))[0]]
    assert rows == (3 * np.linspace(log.events_before // 3, 399, 12, dtype=int)).tolist()


@pytest.mark.parametrize(("pace", "cut"), [("1h", "2024-02-07"), ("1min", "2024-01-01 15:00:00")])
def test_the_cut_is_a_midnight_only_in_a_long_log_whatever_its_last_event(tmp_path, pace, cut):
    frame = orders(size=1).assign(time=pd.date_range(START, periods=1200, freq=pace))
    frame.loc[1199, "time"] = pd.Timestamp("2025-01-01")
    log = cut_in_pieces(block_of(frame, tmp_path), tmp_path, 500)
    assert log.spell(log.cut) == cut


def test_a_copy_in_time_order_equals_a_stable_sort(tmp_path, client):
    source, target = Store(tmp_path / "source"), Store(tmp_path / "target")
    blocks = []
    for seed in range(4):  # each overlaps the others, and a hundred baskets of each share one time
        frame = orders(baskets=130, users=1000, seed=seed)
        frame["time"] = frame["time"].clip(lower=frame["time"][300])
        blocks.append(block_of(frame, tmp_path, 390 * seed))
    stored = [partial(source.read_table, source.write_table("block", block)) for block in blocks]
    settings = read_settings(
        {"store": target.location, "events": {name: name for name in ("user", "item", "time")}}
    )
    with target.scratch() as scratch:
        refs = order_blocks(
            Job(settings, target, scratch, Sizes(task_rows=128)), Runner(client), Partitions(stored, BLOCK)
        )
    copy = pa.concat_tables(map(target.read_table, refs))
    expected = pa.concat_tables(blocks).sort_by("time")
    assert copy.drop_columns("sequence").to_pylist() == expected.drop_columns("sequence").to_pylist()
    assert copy["sequence"].to_pylist() == list(range(len(copy)))
    assert max(ref.rows for ref in refs) < 450


def test_baskets_without_a_user_are_cases_of_guests_and_make_no_history(tmp_path):
    frame = orders(baskets=400, users=110, items=200).assign(basket=lambda rows: rows.index // 3)
    frame["user"] = frame["user"].where(frame["basket"] % 4 > 0)
    settings = settings_in(tmp_path)
    settings["events"]["basket"] = "basket"
    block = records_of(frame, read_settings(settings), 0).block
    log = cut_in_pieces(block, tmp_path, 37)
    census = cases.take_census(log)
    chosen, _ = cases.choose_cases(log, census)
    assert len(census.users) == frame["user"].nunique()
    assert len(chosen) == census.baskets.returning + census.baskets.guests
    nameless = [case for case in chosen if not block["user"][case.row].as_py()]
    assert nameless and all((case.history, case.last_item) == (0, -1) for case in nameless)
    found = apply_rules(log, census, chosen)
    assert all(found.new[chosen.index(case)] == case.taken for case in nameless)
