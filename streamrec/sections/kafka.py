"""The `[kafka]` section."""

from streamrec.sections.section import Section


class KafkaSettings(Section):
    """`[kafka]`."""
