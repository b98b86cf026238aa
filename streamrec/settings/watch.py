"""How often `watch` looks, commits and saves the ranker."""

from typing import Annotated

from pydantic import Field

from streamrec.settings.section import Section

Seconds = Annotated[float, Field(ge=0, le=86_400)]


class WatchSettings(Section):
    """`[watch]`."""

    batch_seconds: float = Field(0.1, ge=0.01, le=86_400)  # from one batch to the next
    scan_seconds: Seconds = 1  # from one look at the files to the next
    settle_seconds: Seconds = 30  # a file that ends in mid-line is taken as it is once it is this old
    snapshot_seconds: Seconds = 300  # the longest wait for a snapshot, live quality and the forests
    snapshot_events: int = Field(250_000, ge=1)  # this many new events and lists end that wait
