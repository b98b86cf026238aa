"""How the ranker learns, and how the catalogue is searched."""

from streamrec.sections.section import Section


class RankerSettings(Section):
    """`[ranker]`."""

    bits: int = 22
    seed: int = 0
