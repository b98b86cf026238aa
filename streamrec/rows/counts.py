"""What became of the rows that were read."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counts:
    """Every row is an event, rejected, skipped or a duplicate.

    The `shown` and `dismissed` rows are no events, so they are among the skipped ones, beside the `skips`.
    """

    events: int = 0
    duplicates: int = 0
    rejections: Counter[str] = field(default_factory=Counter)  # by reason
    skips: Counter[str] = field(default_factory=Counter)
    shown: int = 0
    dismissed: int = 0

    @property
    def rejected(self) -> int:
        return self.rejections.total()

    @property
    def skipped(self) -> int:
        return self.skips.total() + self.shown + self.dismissed

    @property
    def read(self) -> int:
        return self.events + self.rejected + self.skipped + self.duplicates

    @property
    def reasons(self) -> dict[str, dict[str, int]]:
        """The rejected and the skipped rows by reason, commonest first."""
        skips = self.skips + Counter(shown=self.shown, dismissed=self.dismissed)
        return {"rejected": dict(self.rejections.most_common()), "skipped": dict(skips.most_common())}

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.events + other.events,
            self.duplicates + other.duplicates,
            self.rejections + other.rejections,
            self.skips + other.skips,
            self.shown + other.shown,
            self.dismissed + other.dismissed,
        )

    def keep_feedback(self, shown: int, dismissed: int) -> None:
        """Note how many of the shown and the dismissed rows were new. The others are duplicates."""
        self.duplicates += self.shown - shown + self.dismissed - dismissed
        self.shown, self.dismissed = shown, dismissed

    def to_json(self) -> dict[str, int]:
        """The counts by name. `shown` and `dismissed` are there only if some rows were."""
        names = ["read", "events", "rejected", "skipped", "duplicates"]
        names += [name for name in ("shown", "dismissed") if getattr(self, name)]
        return {name: getattr(self, name) for name in names}
