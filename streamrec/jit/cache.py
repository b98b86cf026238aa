"""The cache of compiled kernels on disk.

numba's own `cache=True` fails at import where nothing is writable, and keeps stale machine code when a
callee in another file changes. Here a kernel is filed under a digest of its module and of every
module of ours that it imports, in the user's cache folder. Without one it compiles in each process.

numba's one public hook, `NUMBA_CACHE_LOCATOR_CLASSES`, would also move the caches of a user's own code. So
this package subclasses numba's internals, and pyproject.toml bounds numba's version.
"""

import hashlib
import os
import pickle
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import locket
from numba.core import caching, config, serialize
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from streamrec\.([\w.]+) import (\w*)", re.MULTILINE)


def cache_folder() -> Path:
    """Where compiled kernels are kept: `STREAMREC_CACHE`, or else the user's cache folder."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("STREAMREC_CACHE") or Path(home, "streamrec"))


@cache
def _module(source: Path) -> tuple[str, list[Path]]:
    """A hash of a module's text, and our modules that it imports."""
    text = source.read_text(encoding="utf-8")
    # The first name that a line imports may itself be a module.
    names = [name for module, first in _IMPORT.findall(text) for name in (module, f"{module}.{first}")]
    paths = (_ROOT / f"{name.replace('.', '/')}.py" for name in names)
    return hashlib.sha256(text.encode()).hexdigest(), [path for path in paths if path.is_file()]


@cache
def _digest(source: Path) -> str:
    """A hash of a module's text, and of the texts of all our modules that it imports, directly or not."""
    hashes: dict[Path, str] = {}
    waiting = [source] if source.is_file() else []
    while waiting:
        if (path := waiting.pop()) not in hashes:
            hashes[path], imported = _module(path)
            waiting += imported
    return hashlib.sha256("".join(sorted(hashes.values())).encode()).hexdigest()[:20]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Any, source: str) -> None:
        self._py_file, self._line = source, function.__code__.co_firstlineno

    def get_cache_path(self) -> str:
        # numba's own key leaves NUMBA_BOUNDSCHECK out, so either kind of code would be taken for the other.
        kind = "-checked" if config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
        return str(cache_folder() / f"{self.get_source_stamp()}{kind}")

    def get_source_stamp(self) -> str:
        return _digest(Path(self._py_file))

    def get_disambiguator(self) -> str:
        return str(self._line)

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator":
        return cls(function, source)


class _CheckedFiles(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012

    def reduce(self, result: Any) -> bytes:
        # zlib is here for its checksum: damaged machine code would crash the process, or give wrong scores.
        return zlib.compress(serialize.dumps(super().reduce(result)), level=0)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class KernelCache(caching.FunctionCache):
    _impl_class = _CheckedFiles

    @contextmanager
    def locked(self, timeout: float | None = None) -> Iterator[None]:
        """Hold this kernel's lock. That waits for a process that is compiling it."""
        with ExitStack() as held:
            with suppress(OSError):  # the folder is not writable, so there is nothing to wait for
                (folder := Path(self.cache_path)).mkdir(parents=True, exist_ok=True)
                held.enter_context(
                    locket.lock_file(folder / f"{self._impl.filename_base}.lock", timeout=timeout)
                )
            yield

    def is_locked(self) -> bool:
        with suppress(locket.LockError), self.locked(timeout=0):
            return False
        return True

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would also fill its registries, which only compiling needs. That adds a fifth to loading.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything; numba compiles again when it gets None
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # the folder is not writable, and may hold a damaged index for good
            super().save_overload(signature, result)
