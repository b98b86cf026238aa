"""How much the shop's orders differ in size, by those that came before an experiment.

A shop whose money lies in a few large orders may have had none of them in an experiment's first days.
"""

import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client

from streamrec.pipelines.attribution.actions import are_goals
from streamrec.pipelines.attribution.clocks import DAY
from streamrec.pipelines.attribution.run import recent
from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.pipelines.experiments.inference import COLUMNS, NO_MOMENTS
from streamrec.records import OUTCOMES, conformed
from streamrec.settings.inputs import EventSettings
from streamrec.storage import Commit, Ref, Store
from streamrec.storage.stored_settings import settings_of

PAST = 90 * DAY  # long enough to hold rare orders, and short enough to be of today's shop


def past_orders(client: Client, store: Store, head: Commit, until: int) -> np.ndarray:
    """The moments of the orders before a time, as if each order were one buyer."""
    names = settings_of(store, head).events
    earlier = [ref for ref in head.tables("block") if not ref.span or ref.span[0] < until]
    blocks = recent(earlier, until - PAST)
    tasks = [delayed(_block_moments)(store, ref, names, until) for ref in blocks]
    return sum(client.gather(client.compute(tasks, **away_from_serving(client))), NO_MOMENTS)


def _block_moments(store: Store, ref: Ref, names: EventSettings, until: int) -> np.ndarray:
    order = ["user", "basket" if names.basket else "time"]
    rows = conformed(store.read_table(ref, ["user", "basket", "time", "type", "amount"]), OUTCOMES)
    times = rows["time"].to_numpy()
    lines = rows.filter(are_goals(rows, names) & (times >= until - PAST) & (times < until))
    sums = lines.group_by(order, use_threads=False).aggregate([("amount", "sum"), ([], "count_all")])
    orders = pd.DataFrame({"purchases": sums["count_all"], "amount": sums["amount_sum"]})
    values = orders.assign(users=1, buyers=1).reindex(columns=COLUMNS).astype(float).fillna(0).to_numpy()
    return values.T @ values
