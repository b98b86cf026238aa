"""Each thread scores in a workspace of its own."""

import copy
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pyarrow as pa

from streamrec.features.families.visit import NEXT_GOAL, NO_EXAMPLE, REST_OF_CART
from streamrec.features.tables.number_set import add_member, clear_members, is_member, new_number_set
from streamrec.features.tables.row_map import clear_rows, has_row, new_row_map, row_of, set_row
from streamrec.ranking.scoring.score import Visit, prepare_visit, score_items, weigh_visit
from streamrec.ranking.workspace import new_workspace
from streamrec.records import PROFILES
from tests.ranking.shops import catalogue, frame, learned, random_log

KINDS = catalogue(40, 5)
ITEMS = np.arange(40, dtype=np.int32)


def prepared(ranker, workspace, user, cart=()):
    users, row = ranker.histories.users_of(ranker.histories.find(user))
    task = REST_OF_CART if cart else NEXT_GOAL
    visit = Visit(
        row, ranker.clock, task, np.array(cart, np.int32), np.zeros(0, np.uint64), NO_EXAMPLE, True, -1
    )
    prepare_visit(ranker.model, users, workspace, visit)
    return users


def scored(ranker, workspace, users, items=ITEMS):
    scores = np.empty(len(items), np.float32)
    score_items(ranker.model, users, workspace, items, scores)
    return scores.tolist()


def alone(ranker, user, cart=()):
    workspace = new_workspace(40, 5)
    return scored(ranker, workspace, prepared(ranker, workspace, user, cart))


def test_threads_that_prepare_their_visits_together_get_their_own_scores():
    ranker, users = learned(random_log(0), KINDS).ranker, ["u1", "u2", "u3", "nobody"]
    all_prepared = Barrier(len(users), timeout=120)

    def score(user):
        own = prepared(ranker, ranker.workspace(), user)
        all_prepared.wait()
        return scored(ranker, ranker.workspace(), own)

    with ThreadPoolExecutor(len(users)) as pool:
        assert list(pool.map(score, users)) == [alone(ranker, user) for user in users]
    assert alone(ranker, "u1") != alone(ranker, "u2")


def test_scores_depend_on_no_earlier_visit_and_on_no_order_of_the_items():
    ranker, workspace = learned(random_log(1), KINDS).ranker, new_workspace(40, 5)
    for user, cart in [("u1", (3, 4)), ("nobody", ()), ("u2", ()), ("nobody", (7,)), ("u1", ())]:
        users = prepared(ranker, workspace, user, cart)
        weigh_visit(ranker.model, workspace)  # a second time
        backwards = scored(ranker, workspace, users, ITEMS[::-1].copy())
        assert backwards[::-1] == scored(ranker, workspace, users) == alone(ranker, user, cart)


def test_scoring_changes_nothing_that_is_shared():
    ranker = learned(random_log(2), KINDS).ranker
    before = copy.deepcopy(ranker.shared_state()[0])
    alone(ranker, "u1", cart=(3, 4))
    for name, array in ranker.shared_state()[0].items():
        assert array.tobytes() == before[name].tobytes(), name


def test_a_threads_workspace_grows_with_the_catalogue():
    model = learned(random_log(3))
    assert model.ranker.workspace() is model.ranker.workspace()
    model.learn(frame([("u1", [f"new{number}" for number in range(500)], 61)]))
    assert len(model.ranker.workspace().item_rows.entries) >= model.ranker.item_count


def test_a_row_map_is_empty_after_each_clearing_even_when_its_generations_start_again():
    rows = new_row_map(3)
    set_row(rows, 2, 7)  # in the first generation, which comes again
    rows.generation = 2**30 - 1
    for _ in range(3):
        set_row(rows, 0, 5)
        assert (has_row(rows, 0), row_of(rows, 0)) == (True, 5)
        clear_rows(rows)
        assert not any(has_row(rows, key) for key in range(3))
    assert rows.generation == 2


def test_a_number_set_is_empty_after_each_clearing_even_when_its_generations_start_again():
    members = new_number_set(3)
    add_member(members, 2)  # in the first generation, which comes again
    for _ in range(600):
        clear_members(members)
        assert not any(is_member(members, number) for number in range(3))
        add_member(members, 0)
        assert is_member(members, 0)


def test_only_the_items_that_were_learned_have_rows_among_the_vectors():
    model = learned(random_log(3))
    vectors, count = model.ranker.model.vectors, model.ranker.item_count
    before, last_row = vectors.of(slice(count)), vectors.last_row
    unsold = [{"id": f"unsold{number}"} for number in range(500)]
    model.ranker.learn_items(pa.Table.from_pylist(unsold, PROFILES))
    vectors = model.ranker.model.vectors
    assert vectors.last_row == last_row <= count and before.any()
    assert np.array_equal(vectors.of(slice(count)), before) and not vectors.of(slice(count, None)).any()
