"""One table of purchases, from which tests make shops' exports, and `init` as a user runs it."""

import json
import tomllib
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from streamrec.pipelines.cli.main import app

NAMES = [
    f"{stuff} {thing}" for stuff in ("Tin", "Felt", "Cork") for thing in ("Box", "Mat", "Jug", "Carriage")
]


def purchases():
    random = np.random.default_rng(0)
    rows = [
        (1000 + order, f"c{order % 7}", order, line, item, 1 + item % 3)
        for order in range(30)
        for line, item in enumerate(random.permutation(len(NAMES))[: 1 + order % 3])
    ]
    table = pd.DataFrame(rows, columns=["order", "user", "time", "line", "item", "units"])
    return table.assign(
        time=(pd.Timestamp("2024-05-13 09:30") + pd.to_timedelta(table.time * 7, "h")).astype(str),
        name=[NAMES[item] for item in table.item],
        price=table.item + 4.5,
        item=(table.item + 70100).astype(str),
    )


LINES = purchases()
FIRST = LINES.line == 0
VOID = LINES.order % 7 == 2
PLAIN = pd.DataFrame(
    {"order_id": LINES.order, "customer_id": LINES.user, "sku": LINES.item, "date": LINES.time}
)


def pairs(lines=LINES):
    return Counter(zip(lines.user, lines.item))


def cycled(*values):
    """A value for each line."""
    return np.resize(np.array(values, object), len(LINES))


def init(log, *options):
    if isinstance(log, pd.DataFrame):
        log.to_csv("log.csv", index=False)
    elif isinstance(log, list):
        Path("log.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in log))
    name = {pd.DataFrame: "log.csv", list: "log.jsonl"}.get(type(log), log)
    said = CliRunner().invoke(app, ["init", name, "--force", *options], catch_exceptions=False).output
    settings = tomllib.loads(Path("streamrec.toml").read_text(encoding="utf-8"))
    return SimpleNamespace(said=" ".join(said.split()), **settings)
