"""Importing this does the imports and loads the kernels, for the processes that are then forked."""

from importlib import import_module

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.settings import read_settings

for module in (
    "zarr",
    "river.drift",
    "dask.dataframe",
    "distributed.cli.dask_worker",
    "tests.watching.crashing",
):
    import_module(module)
import_module("streamrec.pipelines.serving.server")

settings = read_settings({"store": "unused", "events": {name: name for name in ("user", "item", "time")}})
Recommender(settings, Ranker(settings)).warm_up()
