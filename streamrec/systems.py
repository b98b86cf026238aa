"""The operating systems on which streamrec runs."""

import sys

from streamrec.errors import StreamrecError


def check_system() -> None:
    """Refuse a system that lacks what commits and clusters rest on: synced folders and signal masks."""
    if sys.platform not in ("linux", "darwin"):
        raise StreamrecError(
            f"streamrec runs on Linux and macOS, and this is {sys.platform}. On Windows, use WSL 2 or Docker."
        )
