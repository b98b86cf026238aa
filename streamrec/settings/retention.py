"""Which earlier versions a store keeps. Events are never removed."""

from pydantic import Field

from streamrec.settings.section import Section


class RetentionSettings(Section):
    """`[retention]`."""

    versions: int = Field(10, ge=2, le=1000)  # the latest versions are kept
    days: int = Field(7, ge=0, le=1000)  # and so is the last version of each of these days, in UTC
    grace_seconds: float = Field(600, gt=0)  # readers and writers have this long before leftovers go
    exposure_days: int = Field(90, ge=1, le=1000)  # how long the records of pages and experiments are kept
