"""The `[watch]` section."""

from streamrec.sections.section import Section


class WatchSettings(Section):
    """`[watch]`."""
