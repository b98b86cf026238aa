"""What a `path` can be: a file, a URL, or the address of a database."""

import os
import re
from pathlib import Path

VARIABLE = re.compile(r"\$\{(\w+)\}")  # stands for an environment variable in a database's address

_IN_A_FILE = re.compile(r"(?:sqlite3?|duckdb):(?://)?(.+)")
_SECRET = re.compile(r"://[^/:@]*:(.*)@|[?&;](?:password|pwd|passwd|token|secret)=([^&;]*)", re.I)


def is_address(path: str) -> bool:
    """Whether a path names a database's server."""
    if "://" in path:
        return not (path.startswith(("s3://", "http://", "https://")) or _IN_A_FILE.match(path))
    return bool(VARIABLE.fullmatch(path))


def passwords(address: str) -> list[str]:
    """The passwords that an address spells out, where it could name a variable."""
    secrets = [secret for found in _SECRET.finditer(address) for secret in found.groups() if secret]
    return [secret for secret in secrets if not VARIABLE.fullmatch(secret)]


def absolute(path: str, folder: Path) -> str:
    """A path that means the same from any working folder. A database in a file is named by that file."""
    if found := _IN_A_FILE.fullmatch(path):
        # After `sqlite://`, some write /shop.db for a relative path, and others for an absolute one.
        relative = found[1].removeprefix("/") if "://" in path else found[1]
        path = found[1] if os.path.exists(found[1]) and not (folder / relative).exists() else relative
    if "://" in path or is_address(path):
        return path
    return os.path.normpath(folder / os.path.expanduser(path))
