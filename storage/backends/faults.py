"""The faults of a store that a job can recover from."""

from streamrec.errors import StoreError


class Conflict(StoreError):
    """Another writer committed first. Read the latest commit and work out the change again."""


class Damaged(StoreError):
    """A file that a commit names is missing, or differs from its checksum."""


class Unavailable(StoreError):
    """The disk or the service refused. Nothing committed is lost, and a later try may work."""
