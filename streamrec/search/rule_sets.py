"""Putting a list's rules together for the kernels."""

from collections.abc import Sequence

import numpy as np

from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.boosts import ScoreBoost, ceiling_of, steps_of, usual_ceiling_of
from streamrec.search.columns import ItemColumns
from streamrec.search.filters import ColumnTest, table_of_tests
from streamrec.search.rules import KernelBoost, Rules, RuleSet, Segment
from streamrec.search.variety import Variety

# Under a boost by a column, a source's next candidate is taken to score this much below its best one of late.
# With more, fewer candidates are scored in vain, and more of the exact list is missed.
_DOUBT = 0.5

_NO_BOOST = KernelBoost(0.0, 0.0, np.zeros(0), 0.0, 0.0)


def make_rules(
    columns: ItemColumns,
    variety: Variety,
    where: Sequence[ColumnTest] = (),
    boosts: Sequence[ScoreBoost] = (),
    caps: Sequence[int] = (),
    pins: Sequence[tuple[int, np.ndarray]] = (),
) -> RuleSet:
    """A pin is a position, with the variants that may take it."""
    catalogue, steps = columns.catalogue, steps_of(boosts)
    segments = [
        Segment([*where, *step.tests], ()) if step.passes else Segment(where, step.tests) for step in steps
    ]
    segments.append(Segment(where, ()))
    rules = Rules(
        stock=catalogue.stock,
        variants=catalogue.variants.members.tables,
        has_variants=catalogue.variants.any,
        sales=catalogue.variants.sales,
        id_ends=catalogue.registry.ends,
        id_bytes=catalogue.registry.bytes,
        tests=table_of_tests(
            [where, *(boost.tests for boost in boosts), *(step.tests for step in steps), ()]
        ),
        boosts=tuple(_for_kernels(boost, columns) for boost in boosts) or (_NO_BOOST,),
        boost_count=len(boosts),
        passes=np.array([*(step.passes for step in steps), True]),
        ceilings=ceiling_of(boosts) - np.cumsum([0.0, *(step.drop for step in steps)]),
        usual_ceiling=usual_ceiling_of(boosts),
        doubt=_DOUBT if any(boost.by for boost in boosts) else -np.inf,
        variety=variety,
        caps=np.array(caps, np.int64),
        pin_positions=np.array([position for position, _ in pins], np.int64),
        pin_bounds=np.cumsum([0, *(len(items) for _, items in pins)]),
        pin_items=np.concatenate([NO_ITEMS, *(items for _, items in pins)], dtype=np.int32),
    )
    return RuleSet(rules, segments)


def _for_kernels(boost: ScoreBoost, columns: ItemColumns) -> KernelBoost:
    if boost.by is None:
        return _NO_BOOST._replace(amount=boost.amount)
    return KernelBoost(
        boost.amount, boost.power, columns.logs(boost.by.column), boost.by.median, boost.buried
    )
