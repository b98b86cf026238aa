"""What each part of the ranker adds: NDCG@10 with that part left out, and under the paper's preset.

The baskets are those of `benchmarks.quality`. The ranker serves alone, and ranks the seeds that
it lists just before learning each basket, so one pass over a log is enough.
"""

import argparse
from typing import get_args

import numpy as np

from benchmarks import logs
from streamrec.lists.shortlisting import learn_and_shortlist
from streamrec.ranking.ranker import Ranker
from streamrec.records import basket_bounds
from streamrec.reranking.gate import ndcg
from streamrec.rows import check_profiles, records_of
from streamrec.settings import read_settings
from streamrec.settings.ranker import Part

BASKETS = 3000
VARIANTS = [{}, *({"without": [part]} for part in get_args(Part)), {"preset": "paper"}]


def figures(log, block, sample, variant):
    settings = read_settings(log.settings("unused", ranker=variant))
    ranker = Ranker(settings)
    ranker.learn_items(check_profiles(log.items, settings, "items").profiles)
    lists = learn_and_shortlist(ranker, block, sample)
    return [ndcg(lists, lists.features[:, 0], new).mean() for new in (False, True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_option(parser)
    data = parser.parse_args().data
    for name in logs.WITH_FIVE_ATTRIBUTES if data else ["grocery"]:
        log = logs.load(name, data)
        block = records_of(log.events, read_settings(log.settings("unused")), 0).block
        starts = basket_bounds(block)[:-1]
        returning = np.flatnonzero(
            (log.events["user"].duplicated() & (log.events["time"] >= log.cut)).to_numpy()[starts]
        )
        sample = np.zeros(len(starts), bool)
        sample[returning[np.linspace(0, len(returning) - 1, BASKETS).astype(int)]] = True
        for variant in VARIANTS:
            print(
                "{:8} {:.4f} / {:.4f}  {}".format(name, *figures(log, block, sample, variant), variant),
                flush=True,
            )


if __name__ == "__main__":
    main()
