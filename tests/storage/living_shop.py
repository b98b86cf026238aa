"""A store whose orders change and whose customers log in: `python -m tests.storage.living_shop FOLDER`.

`stores/living-shop-format-2` was made so by release 0.2.0, and is never made again.
"""

import subprocess
import sys

import pandas as pd

import streamrec

COLUMNS = ["user", "device", "order", "item", "day", "quantity", "status"]
FIRST = [
    (None, "phone", "o1", "tea", 1, 1, "paid"),
    ("ann", "phone", "o2", "jam", 2, 1, "paid"),
    ("ann", None, "o3", "oats", 3, 1, "paid"),
    ("ann", None, "o3", "oats", 3, 1, "paid"),
    ("bob", None, "o4", "tea", 4, 2, "paid"),
    ("bob", None, "o5", "rice", 5, 1, "paid"),
    (None, "laptop", "o6", "milk", 6, 1, "paid"),
    (None, "tablet", "o7", "figs", 7, 1, "paid"),
    ("cy", "tablet", "o8", "tea", 8, 1, "paid"),
    (None, None, "o9", "jam", 9, 1, "paid"),
]
SECOND = [
    ("ann", None, "o3", "oats", 3, 1, "cancelled"),
    ("ann", None, "o3", "oats", 3, 1, "cancelled"),
    ("bob", None, "r1", "rice", 10, -1, "paid"),
]


def settings(store):
    columns = {"user": "user", "visitor": "device", "item": "item", "time": "time", "basket": "order"}
    return {
        "store": str(store),
        "events": columns | {"quantity": "quantity", "keep": {"status": "paid"}},
        "ranker": {"bits": 8},
        "retention": {"versions": 2, "days": 0, "grace_seconds": 0.001},
    }


def export(rows):
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.pop("day"), "D"))


if __name__ == "__main__":
    for rows in (FIRST, SECOND):
        streamrec.fit(settings(sys.argv[1]), events=export(rows), quiet=True)
    subprocess.run([sys.executable, "-m", "streamrec", "forget", sys.argv[1], "--user", "cy"], check=True)
