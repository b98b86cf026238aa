"""What became of the rows that were read."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counts:
    """Every row is an event, rejected, skipped or a duplicate."""

    events: int = 0
    duplicates: int = 0
    rejections: Counter[str] = field(default_factory=Counter)  # by reason
    skips: Counter[str] = field(default_factory=Counter)

    @property
    def rejected(self) -> int:
        return self.rejections.total()

    @property
    def skipped(self) -> int:
        return self.skips.total()

    @property
    def read(self) -> int:
        return self.events + self.rejected + self.skipped + self.duplicates

    @property
    def reasons(self) -> dict[str, dict[str, int]]:
        """The rejected and the skipped rows by reason, commonest first."""
        return {"rejected": dict(self.rejections.most_common()), "skipped": dict(self.skips.most_common())}

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.events + other.events,
            self.duplicates + other.duplicates,
            self.rejections + other.rejections,
            self.skips + other.skips,
        )

    def to_json(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("read", "events", "rejected", "skipped", "duplicates")}
