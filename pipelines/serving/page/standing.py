"""What the Results tab shows without a count on the cluster: live quality, and what is in force."""

from typing import Any

import tomli_w

from streamrec.lists.shelves import lists_items
from streamrec.pipelines import quality
from streamrec.recommender import Recommender

_BARS = 8


def standing(model: Recommender) -> dict[str, Any]:
    """Live quality with its trend, the store's totals, and the experiments in force."""
    state = model.commit.part(quality.PART).state
    fall = quality.lasting_fall(state)
    return {
        "quality": quality.figures(state),
        "fall": fall._asdict() if fall else None,
        "trend": quality.trend(state)[-_BARS:],
        "rows": model.commit.totals.fates(),
        "experiments": [
            {"name": each.name, "shelf": each.shelf, "key": each.key} for each in model.experiments.values()
        ],
        "sample": _sample_experiment(model),
    }


def _sample_experiment(model: Recommender) -> str:
    """Settings that can be appended to the shop's own as they are, while it has no experiment."""
    own = [name for name, shelf in model.shelves.items() if lists_items(shelf)]
    shelf = own[0] if own else "for-you"
    arms = {"before": {"share": 0.5, "holdout": True}, "streamrec": {"share": 0.5}}
    sections: dict[str, Any] = {} if shelf in model.shelves else {"shelves": {shelf: {"n": 8}}}
    return tomli_w.dumps(sections | {"experiments": {f"{shelf}-test": {"shelf": shelf, "arms": arms}}})
