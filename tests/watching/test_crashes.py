import pytest

from tests.watching.crashing import survive


def test_a_few_kills_lose_nothing_double_nothing_and_leave_the_ranker_of_an_unbroken_fold(tmp_path):
    strikes = [("fit", "client"), ("watch", "everything"), ("watch", "worker")]
    acknowledged = survive(tmp_path, strikes, with_ids=False, seed=0)
    assert acknowledged["file"] and acknowledged["kafka"] and acknowledged["http"]


@pytest.mark.slow
def test_the_other_kinds_of_kill_are_survived_with_event_ids(tmp_path):
    strikes = [("fit", "worker"), ("fit", "everything"), ("watch", "client")]
    assert survive(tmp_path, strikes, with_ids=True, seed=1)["http"]
