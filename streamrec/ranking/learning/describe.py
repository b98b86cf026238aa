"""The first stage of learning: describing a basket's examples, and then counting it. It reads no weight."""

import numpy as np

from streamrec.features.families.counting import Basket, clear_counters, make_room, remember
from streamrec.features.families.dismissals import lift_dismissals
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.visit import NEXT_GOAL, NO_DRAW, REST_OF_CART
from streamrec.features.hashing import combine
from streamrec.features.tables.row_map import RowMap, clear_rows, has_row, row_of, set_row
from streamrec.features.users import GUEST, STEPS, TOKEN, Shards, Users, is_late, shard_of
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.ranking.examples import (
    BARRED,
    Sampling,
    TrainingBatch,
    add_item,
    new_training_batch,
    random_below,
)
from streamrec.ranking.learning.baskets import CLEAR, RECOUNT, Baskets
from streamrec.ranking.learning.count import (
    CountingScratch,
    count_basket,
    grow_tables,
    look_ahead,
    new_counting_scratch,
    weigh_repeats,
)
from streamrec.ranking.learning.example_buffer import ExampleBuffer, write_example
from streamrec.ranking.learning.feedback import (
    FeedbackScratch,
    answer_feedback,
    count_feedback,
    hand_over,
    has_feedback,
    new_feedback_scratch,
    weigh_responses,
)
from streamrec.ranking.learning.negatives import add_negatives
from streamrec.ranking.learning.responses import describe_response
from streamrec.ranking.learning.schedule import (
    CART_EXAMPLE,
    CART_SPLIT,
    GUEST_EXAMPLE,
    OWN_EXAMPLE,
    draw_number,
    random_key,
    sample_basket,
)
from streamrec.ranking.model import Model
from streamrec.ranking.paper.sampler import draw_losers
from streamrec.ranking.scoring.dense import Visit, describe_visit
from streamrec.ranking.workspace import Workspace, new_workspace
from streamrec.records import DISMISSED, EVENT, SHOWN

_MOST_IN_CART = 6  # of a basket's items, which a cart example is given


class DescribingStage(Struct):
    """This stage's scratch space. The arrays have a row for each distinct item of a basket."""

    workspace: Workspace
    example: TrainingBatch
    counting: CountingScratch
    feedback: FeedbackScratch
    items: np.ndarray  # int32
    variants: np.ndarray  # int32
    types: np.ndarray  # int32
    type_weights: np.ndarray  # float32
    shuffled: np.ndarray  # int32: the items in another order


def new_describing_stage(items: int, values: int, rows: int) -> DescribingStage:
    return DescribingStage(
        workspace=new_workspace(items, values, rows),
        example=new_training_batch(rows),
        counting=new_counting_scratch(rows),
        feedback=new_feedback_scratch(items, rows),
        items=np.zeros(rows, np.int32),
        variants=np.zeros(rows, np.int32),
        types=np.zeros(rows, np.int32),
        type_weights=np.zeros(rows, np.float32),
        shuffled=np.zeros(rows, np.int32),
    )


@inline
def _gather(model: Model, stage: DescribingStage, baskets: Baskets, number: int, late: bool) -> Basket:
    """A basket's distinct items. An item that it repeats is learned and counted once."""
    trends, item_rows = model.trends, stage.workspace.item_rows
    clear_rows(item_rows)
    count = 0
    for event in range(baskets.bounds[number], baskets.bounds[number + 1]):
        item = baskets.item[event]
        if not has_row(item_rows, item):
            set_row(item_rows, item, count)
            stage.items[count] = item
            stage.type_weights[count] = 0
            count += 1
        row = row_of(item_rows, item)
        stage.variants[row] = baskets.variant[event]
        stage.types[row] = baskets.type[event]
        # An item that the log names for the first time could never be drawn as a negative. As a positive it
        # would teach that items with no past always win.
        if item < trends.item_count or model.recipe.paper:
            stage.type_weights[row] = max(stage.type_weights[row], baskets.weight[event])
    return Basket(
        items=stage.items[:count],
        variants=stage.variants[:count],
        types=stage.types[:count],
        grade=i64(baskets.grade[number]),
        time=baskets.time[number],
        late=late,
    )


@inline
def _meet_items(model: Model, items: np.ndarray) -> None:
    """Let items be drawn as negatives from now on, if the log had not named them before."""
    for item in items:
        model.trends.item_count = max(model.trends.item_count, item + 1)


@inline
def _split_cart(items: np.ndarray, key: np.uint64, shuffled: np.ndarray) -> int:
    """Choose at least one of a basket's items, and not all. Returns how many: the first of `shuffled`."""
    size = len(items)
    chosen = 1 + random_below(key, min(size - 1, _MOST_IN_CART))
    for row in range(size):
        shuffled[row] = items[row]
    for row in range(chosen):
        other = row + random_below(combine(key, row), size - row)
        shuffled[row], shuffled[other] = shuffled[other], shuffled[row]
    return chosen


@inline
def _add_basket(stage: DescribingStage, item_rows: RowMap, items: np.ndarray, passed: np.ndarray) -> None:
    """Begin an example with a basket's items, and then those that were passed over."""
    example = stage.example
    example.rows = 0
    example.popular_count = 0
    for place in range(len(items)):
        row = add_item(example, item_rows, items[place])
        if row != BARRED:
            example.type_weights[row] = stage.type_weights[place]
            example.pair_weights[row] = stage.counting.pair_weights[place]
    example.positives = example.rows
    for item in passed:
        row = add_item(example, item_rows, item)
        if row != BARRED and row >= example.positives:
            example.passed[row] = 1
    example.shown = example.rows


@inline
def _example_visit(
    user: int, time: int, task: int, context: np.ndarray, occasion: np.ndarray, example: int
) -> Visit:
    return Visit(user, time, task, context, occasion, example, False, i64(NO_DRAW))


@no_alloc_kernel
def _describe_example(
    model: Model,
    users: Users,
    stage: DescribingStage,
    visit: Visit,
    items: np.ndarray,
    passed: np.ndarray,
    trains_ranker: bool,
    trains_vectors: bool,
    buffer: ExampleBuffer,
) -> None:
    """Write one example to the buffer: that in this visit, the `items` were taken."""
    workspace, example = stage.workspace, stage.example
    describe_visit(model, users, workspace, visit)
    if visit.task == REST_OF_CART:
        for item in visit.context:
            set_row(workspace.item_rows, item, BARRED)
    _add_basket(stage, workspace.item_rows, items, passed)
    example.trains_ranker = trains_ranker and not model.recipe.paper  # whose learner reads no inputs
    example.trains_correction = False
    example.trains_vectors = trains_vectors and model.recipe.vectors
    key = random_key(model, visit.example)
    if model.recipe.paper:
        draw_losers(model, example, workspace.item_rows, key)
    else:
        add_negatives(model, users, workspace, example, key)
    write_example(model, workspace, example, buffer)


@inline
def _describe_examples(
    model: Model,
    users: Users,
    user: int,
    stage: DescribingStage,
    baskets: Baskets,
    number: int,
    items: np.ndarray,
    sampling: Sampling,
    buffer: ExampleBuffer,
) -> None:
    """Write the examples of the basket `number`, whose distinct items are given."""
    progress, time, sequence = model.progress, baskets.time[number], baskets.sequence[number]
    occasion = baskets.occasion[baskets.occasion_bounds[number] : baskets.occasion_bounds[number + 1]]
    passed = baskets.passed[baskets.passed_bounds[number] : baskets.passed_bounds[number + 1]]
    nothing = items[:0]

    if has_feedback(users, user) and not model.recipe.paper:
        visit = _example_visit(
            user, time, i64(NEXT_GOAL), nothing, occasion, draw_number(sequence, OWN_EXAMPLE)
        )
        taken, worths = stage.feedback.rows, stage.feedback.worths
        if describe_response(model, users, stage.workspace, stage.example, visit, taken, worths):
            write_example(model, stage.workspace, stage.example, buffer)
    # The cart comes early. After the others, the hashed terms and the vectors would already know this basket,
    # and the cart's network would learn to trust them far too much.
    if sampling.as_cart:
        progress.carts += 1
        owner = user if progress.carts % 2 else GUEST  # every other cart is a guest's
        key = random_key(model, draw_number(sequence, CART_SPLIT))
        cart = stage.shuffled[: _split_cart(items, key, stage.shuffled)]
        visit = _example_visit(
            owner, time, i64(REST_OF_CART), cart, occasion, draw_number(sequence, CART_EXAMPLE)
        )
        _describe_example(model, users, stage, visit, items, passed, True, False, buffer)
    visit = _example_visit(user, time, i64(NEXT_GOAL), nothing, occasion, draw_number(sequence, OWN_EXAMPLE))
    _describe_example(model, users, stage, visit, items, passed, sampling.as_goal, True, buffer)
    if sampling.as_guest:
        # Under the collective kernel, this is where the user's last item serves as a context.
        context = nothing if model.recipe.personal else users.recent[user, :1]
        visit = _example_visit(
            i64(GUEST), time, i64(NEXT_GOAL), context, occasion, draw_number(sequence, GUEST_EXAMPLE)
        )
        _describe_example(model, users, stage, visit, items, passed, True, False, buffer)

    if sampling.as_goal:
        progress.ranked += 1
    is_newcomer = user < 0 or users.totals[user, STEPS] == 0
    if baskets.grade[number] == GOAL and (is_newcomer or sampling.as_guest):
        progress.last_guest = progress.goal_baskets


@inline
def _give_token(users: Users, user: int, time: int) -> None:
    """Key a user's personal weights on their first basket."""
    if not users.totals[user, TOKEN]:
        users.totals[user, TOKEN] = combine(users.hashes[user], time) | np.uint64(1)


@inline
def _start_again(shards: Shards, number: int, visitor: int) -> None:
    """Clear a user who is about to be counted again. A new account takes over its visitor's weights."""
    users, user = shard_of(shards, number)
    clear_counters(users, user)
    if visitor >= 0 and not users.totals[user, TOKEN]:
        others, other = shard_of(shards, visitor)
        users.totals[user, TOKEN] = others.totals[other, TOKEN]


@no_alloc_kernel
def describe_baskets(
    model: Model,
    shards: Shards,
    stage: DescribingStage,
    baskets: Baskets,
    first: int,
    last: int,
    buffer: ExampleBuffer,
    words: int,
) -> int:
    """Write the examples of the baskets from `first` to before `last` to the buffer, and count the baskets.

    Returns the first basket that is not done. It stops early once the buffer holds so many `words`, or if an
    arena is full.
    """
    for number in range(first, last):
        if buffer.end >= words:
            return number
        users, user = shard_of(shards, baskets.user[number])
        time, sequence = baskets.time[number], baskets.sequence[number]
        is_login = (
            user >= 0 and baskets.visitor[number] >= 0 and baskets.visitor[number] != baskets.user[number]
        )
        if is_login and not hand_over(shards, baskets.visitor[number], baskets.user[number]):
            return number
        is_feedback = baskets.kind[number] == SHOWN or baskets.kind[number] == DISMISSED
        if is_feedback and not count_feedback(model, users, user, baskets, number, stage.feedback):
            return number
        if baskets.kind[number] == CLEAR:
            _start_again(shards, baskets.user[number], baskets.visitor[number])
        if baskets.kind[number] != EVENT and baskets.kind[number] != RECOUNT:
            continue
        late = user >= 0 and is_late(users, user, time, model.clock.time)
        basket = _gather(model, stage, baskets, number, late)
        if has_feedback(users, user):
            weigh_responses(model, basket, stage.feedback)
        if baskets.kind[number] == RECOUNT:
            if not make_room(users, model.items, model.words, user, basket):
                return number
            _give_token(users, user, time)
            remember(users, model.items, model.words, user, basket, stage.counting.circumstances)
            if has_feedback(users, user) and basket.grade == GOAL:  # a correction or a login may bring it
                lift_dismissals(users, user, stage.feedback.rows, time)
            continue
        repeats = weigh_repeats(users, user, basket, stage.counting.pair_weights)
        sampling = sample_basket(model, users, user, basket, repeats, sequence)
        if not grow_tables(model, users, user, basket, sampling, stage.counting):
            return number
        _meet_items(model, basket.items)
        _meet_items(model, baskets.passed[baskets.passed_bounds[number] : baskets.passed_bounds[number + 1]])
        if user >= 0:
            _give_token(users, user, time)
        if sampling.is_trained:
            _describe_examples(model, users, user, stage, baskets, number, basket.items, sampling, buffer)
        look_ahead(model, shards, baskets, number)
        user_key = np.int64(users.hashes[user]) if user >= 0 else sequence
        count_basket(model, users, user, basket, sampling, stage.counting, user_key)
        if has_feedback(users, user):
            answer_feedback(model, users, user, basket, stage.feedback)
    return last
