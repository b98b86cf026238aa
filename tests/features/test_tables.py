import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamrec.features.tables.arena import Arena
from streamrec.features.tables.hash_table import entry, find, grow, remove
from streamrec.jit.compiler import no_alloc_kernel


@no_alloc_kernel
def toggle(tables, numbers, found):
    for number in numbers:
        at = find(tables, 0, 2, number)
        if at >= 0:
            remove(tables, 0, 2, at)
        elif grow(tables, 0, 2, 1):
            tables.words[entry(tables, 0, 2, number) + 1] = -number
    for number in range(len(found)):
        at = find(tables, 0, 2, number)
        found[number] = at >= 0 and tables.words[at + 1] == -number


@given(st.lists(st.integers(0, 19), max_size=120))
def test_a_hash_table_holds_what_a_set_would(numbers):
    found = np.zeros(20, bool)
    toggle(Arena().tables, np.array(numbers, np.int64), found)
    assert found.tolist() == [numbers.count(number) % 2 == 1 for number in range(20)]
