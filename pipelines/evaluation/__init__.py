"""`evaluate`: replay a log, and compare streamrec with the simple rules that a shop has without it."""

from streamrec.pipelines.evaluation.report import Report
from streamrec.pipelines.evaluation.run import evaluate

__all__ = ["Report", "evaluate"]
