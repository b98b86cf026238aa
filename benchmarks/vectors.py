"""Whether the ranker's hot loops compile to vector instructions. It compiles them afresh to see."""

import os
import re
import tempfile

import numpy as np
import pandas as pd

PACKED = re.compile(r"^\s*(v\w+)\s.*%[yz]mm|^\s*(\w+)\s+v\d+\.(?:4s|2d)", re.MULTILINE)  # x86, then Arm


def main():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STREAMREC_CACHE"] = cache
        from streamrec.ranking import pairs
        from streamrec.ranking.learning import describe, learn
        from streamrec.ranking.ranker import Ranker
        from streamrec.rows import records_of
        from streamrec.settings import read_settings

        settings = read_settings({"store": cache, "events": {"user": "user", "item": "item", "time": "time"}})
        events = pd.DataFrame({"user": ["u"], "item": ["i"], "time": ["2024-01-01"]})
        Ranker(settings).learn(records_of(events, settings, 0).block)
        pairs.PairLearner().learn(pairs.TokenPairs(*np.ones((3, 1, 1), np.uint64)))
    # Only a kernel that Python calls has machine code. It holds that of all its callees.
    for one in (describe.describe_baskets, learn.learn_examples, pairs._run):
        found = ["".join(groups) for groups in PACKED.findall("".join(one.inspect_asm().values()))]
        arithmetic = sorted({name for name in found if re.search("add|mul|div|sqrt", name)})
        print(f"{one.__name__:16} {len(found):4} packed instructions: {' '.join(arithmetic)}")


if __name__ == "__main__":
    main()
