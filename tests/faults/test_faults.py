"""A seeded sample of the faults that `python -m benchmarks.faults` tries all of."""

import random
from unittest.mock import patch

import pytest

from streamrec.storage import Store
from tests.faults.jobs import JOBS, USERS, cleaning_up, first_fit, forget
from tests.faults.trials import CRASH_AFTER, KINDS, Trials

pytestmark = pytest.mark.slow

WRITES_OF_EACH_KIND, READS = 2, 4


def sample(faults):
    """Every fault of the commits themselves, and some of the other writes and of the reads."""
    chance = random.Random(0)
    faults = sorted(faults, key=lambda fault: fault.step.call)
    chosen = [f for f in faults if f.step.call.method == "create" and f.step.call.key.startswith("commits/")]
    for kind in KINDS:
        writes = [fault for fault in faults if fault.writes and fault.kind == kind]
        chosen += chance.sample(writes, WRITES_OF_EACH_KIND)
    return chosen + chance.sample([f for f in faults if not f.writes and f.kind == KINDS[0]], READS)


@pytest.mark.parametrize("job", JOBS)
def test_a_fault_leaves_the_old_or_the_new_version_and_the_next_run_finishes(job, tmp_path, client):
    trials = Trials(job, tmp_path, client)
    assert (trials.result["content"] == trials.versions[0]) == (job is cleaning_up)
    if job is forget:
        assert USERS[1] not in repr(trials.result)
        assert all(
            USERS[0] in repr(trials.result[part]) for part in ("content", "inbox", "exposures", "users")
        )
    reached = []
    for fault in sample(trials.faults):
        print(fault)
        reached.append(trials.survive(fault))
    assert sum(reached) > 0.8 * len(reached)  # which calls are made depends a little on the clock


def test_a_job_that_empties_the_inbox_before_it_commits_is_found_out(tmp_path, client):
    def hasty(store, draft, commit=Store.commit):
        store.files.delete("inbox")
        return commit(store, draft)

    with patch.object(Store, "commit", hasty):
        trials = Trials(first_fit, tmp_path, client)
        (crash,) = (
            f for f in trials.faults if f.kind == CRASH_AFTER and f.step.call == ("delete", "inbox", 1)
        )
        with pytest.raises(AssertionError, match="Not the unbroken run's content"):
            trials.survive(crash)
