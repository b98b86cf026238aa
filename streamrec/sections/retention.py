"""The `[retention]` section."""

from streamrec.sections.section import Section


class RetentionSettings(Section):
    """`[retention]`."""
