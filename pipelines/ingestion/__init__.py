"""From files, dataframes and feeds to the tables of one commit. Nothing here commits."""

from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.new_sources import Feed
from streamrec.pipelines.ingestion.run import ingest
from streamrec.pipelines.reading.pieces import Sizes

__all__ = ["Feed", "Ingested", "Sizes", "ingest"]
