"""`experiment`: what the users of each arm went on to buy, and whether the arms differ."""

from streamrec.pipelines.experiments.report import ExperimentReport
from streamrec.pipelines.experiments.run import experiment, experiment_names

__all__ = ["ExperimentReport", "experiment", "experiment_names"]
