"""Lists served by actors on Dask workers, to Python and over HTTP."""

from streamrec.pipelines.serving.service import Service, serve

__all__ = ["Service", "serve"]
