"""Fill `STREAMREC_CACHE`, by fitting a small invented shop and warming its model up."""

import tempfile

import numpy as np
import pandas as pd

import streamrec

EVENTS = 30_000  # enough for the forests to be fitted

random = np.random.default_rng(0)
events = pd.DataFrame({"user": random.integers(300, size=EVENTS), "item": random.zipf(1.3, EVENTS) % 500})
events["time"] = pd.date_range("2024-01-01", periods=EVENTS, freq="min")
events["category"] = events["item"] % 7
events["returned"] = random.random(EVENTS) < 0.1

with tempfile.TemporaryDirectory() as folder:
    settings = {
        "store": f"{folder}/shop.store",
        "events": {"user": "user", "item": "item", "time": "time", "bad_outcome": "returned"},
        "items": {"attributes": ["category"]},
    }
    for part in (events[:-100], events[-100:]):  # the second fit resumes from a snapshot
        streamrec.fit(settings, events=part)
    streamrec.load(settings["store"]).warm_up()
