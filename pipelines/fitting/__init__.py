"""`fit`: read what is new, learn it on a Dask worker, and commit."""

from streamrec.pipelines.fitting.run import Fitted, fit, run_fit

__all__ = ["Fitted", "fit", "run_fit"]
