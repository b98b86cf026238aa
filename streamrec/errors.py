"""The errors that a user can cause. Each message names the value and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamrecError(Exception):
    """The base of every error that a user can cause.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> try:
    ...     examples.model().recommend("ada", n=0)
    ... except streamrec.StreamrecError as error:
    ...     print(error)
    n: expected a whole number of at least 1, not 0.
    """


class SettingsError(StreamrecError, ValueError):
    """The settings are wrong, or no longer match the store."""


class InputError(StreamrecError, ValueError):
    """A log, a catalogue or an array cannot be used as it is."""


class EncodingError(InputError):
    """A file's bytes are not text in the encoding that the settings name."""


class RequestError(StreamrecError, ValueError):
    """An argument of a request is wrong; `field` names it."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class StoreError(StreamrecError):
    """A store is missing, damaged, unwritable or of a newer format."""


class ClusterError(StreamrecError):
    """The Dask cluster cannot do the job."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them all."""
    names = list(known)
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Known: {', '.join(names)}." if names else "None is configured."
