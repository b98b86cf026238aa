"""The second stage of learning: a step of the weights for each example in a buffer. It reads no counter."""

import numpy as np

from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.structs import Struct
from streamrec.ranking.examples import TrainingBatch, new_training_batch
from streamrec.ranking.learning.example_buffer import ExampleBuffer, read_example
from streamrec.ranking.learning.responses import learn_response
from streamrec.ranking.learning.updates import Gradients, learn_ranking, new_gradients
from streamrec.ranking.learning.vectors import VectorGradients, learn_vectors, new_vector_gradients
from streamrec.ranking.model import Model
from streamrec.ranking.paper.learner import MOST_CODES, learn_pairs
from streamrec.ranking.scoring.score import weigh_visit
from streamrec.ranking.workspace import Workspace, new_workspace


class LearningStage(Struct):
    """This stage's scratch space."""

    workspace: Workspace
    example: TrainingBatch
    gradients: Gradients
    vector_gradients: VectorGradients
    codes: np.ndarray  # uint32, for the paper's learner


def new_learning_stage(values: int, rows: int) -> LearningStage:
    return LearningStage(
        workspace=new_workspace(0, values, rows),
        example=new_training_batch(rows),
        gradients=new_gradients(rows, values),
        vector_gradients=new_vector_gradients(rows),
        codes=np.zeros(MOST_CODES, np.uint32),
    )


@no_alloc_kernel
def learn_examples(model: Model, stage: LearningStage, buffer: ExampleBuffer) -> None:
    workspace, example = stage.workspace, stage.example
    at = 0
    while at < buffer.end:
        at = read_example(model, workspace, example, buffer, at)
        if example.rows == example.positives:  # there is nothing to rank them against
            continue
        weigh_visit(model, workspace)
        if example.trains_correction:
            learn_response(model, workspace, example, stage.gradients)
        if example.trains_ranker:
            learn_ranking(model, workspace, example, stage.gradients)
        if example.trains_vectors:
            learn_vectors(model, workspace, example, stage.vector_gradients)


@no_alloc_kernel
def learn_examples_as_published(model: Model, stage: LearningStage, buffer: ExampleBuffer) -> None:
    """The paper's preset has a kernel of its own, so that a fit compiles only the learner that it uses."""
    at = 0
    while at < buffer.end:
        at = read_example(model, stage.workspace, stage.example, buffer, at)
        learn_pairs(model, stage.workspace.contexts, stage.example, stage.codes)
