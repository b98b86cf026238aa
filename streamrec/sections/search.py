"""The `[search]` section."""

from streamrec.sections.section import Section


class SearchSettings(Section):
    """`[search]`."""
