"""The `[forest]` section."""

from streamrec.sections.section import Section


class ForestSettings(Section):
    """`[forest]`."""
