import pytest

from tests.fuzzing.running import run
from tests.fuzzing.targets import OF_CELLS, OF_FILES, OF_STORES, OF_WHOLE_RUNS


def seeds(targets, count, *marks):
    return [pytest.param(target, count, id=f"{target.__name__}-{count}", marks=marks) for target in targets]


@pytest.mark.parametrize(
    ("target", "count"),
    [
        *seeds(OF_CELLS, 100),
        *seeds(OF_FILES, 50),
        *seeds(OF_WHOLE_RUNS, 5),
        *seeds(OF_STORES, 2),
        *seeds([*OF_CELLS, *OF_FILES], 1000, pytest.mark.slow),
        *seeds([*OF_WHOLE_RUNS, *OF_STORES], 20, pytest.mark.slow),
    ],
)
def test_any_input_quickly_gives_a_value_or_our_error(target, count):
    for seed in range(count):
        try:
            run(target, seed)
        except Exception as error:
            error.add_note(
                f"Run it again: python -m tests.fuzzing {target.__name__} --first {seed} --count 1"
            )
            raise
