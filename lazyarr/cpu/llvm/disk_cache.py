"""Machine code on disk. Any fault in reading is a miss, and any fault in writing is ignored."""

import contextlib
import os
import random
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import xxhash

LIMIT_BYTES = 128 << 20
_DIGEST_BYTES = xxhash.xxh3_128().digest_size
_BLOCK_BYTES = 4096  # what even the smallest file takes up
_SWEEPS_PER_LIMIT = 16
_SUFFIX = ".lazyarr"
_random = random.SystemRandom()  # leaves the user's seeded stream alone


def default_folder() -> Path | None:
    """Return the cache's folder, or None for a user with no home."""
    try:
        if chosen := os.environ.get("LAZYARR_CACHE_DIR"):
            root = Path(chosen).expanduser()
        else:
            import platformdirs

            root = platformdirs.user_cache_path("lazyarr")
    except (KeyError, OSError, RuntimeError, ValueError):  # it depends on the system and version
        return None
    # A folder of our own can be private whatever the permissions of the one the user named.
    return root / "kernels" if chosen or root.is_absolute() else None


def _sources(folder: str) -> Iterator[bytes]:
    """Every process reads these, and `pathlib` would take twice as long."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc", ".ll")):
            with open(entry.path, "rb", buffering=0) as file:
                yield file.readall()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


def source_digest() -> str | None:
    """Return a hash of the whole package, any of which may decide what code a key stands for.

    It is None where the source cannot be read, as in a frozen program, which then caches nothing.
    """
    package = sys.modules["lazyarr"]
    # The files may have been upgraded under a running process.
    digest = xxhash.xxh3_128(package.__version__.encode())
    try:
        if archive := getattr(package.__loader__, "archive", None):
            digest.update(Path(archive).read_bytes())
        elif {"__init__.py", "__init__.pyc"}.isdisjoint(os.listdir(package.__path__[0])):
            return None
        else:
            digest.update(b"".join(_sources(package.__path__[0])))
    except OSError:
        return None
    return digest.hexdigest()


def _is_private(status: os.stat_result) -> bool:
    if os.name != "posix":  # Windows guards a user's folders with access lists instead
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class DiskCache:
    """A folder of checksummed entries; `origin` names all that they depend on beside their key."""

    def __init__(self, folder: Path, origin: str, limit: int = LIMIT_BYTES) -> None:
        self.folder, self.origin, self.limit = folder, origin, limit

    def _path(self, key: str) -> Path:
        return self.folder / (self._checksum(key, b"").hex() + _SUFFIX)

    def _checksum(self, key: str, code: bytes) -> bytes:
        return xxhash.xxh3_128_digest(f"{self.origin}\0{key}\0".encode() + code)

    def read(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            if not _is_private(self.folder.stat()):
                return None
            with path.open("rb") as file:
                if not _is_private(status := os.fstat(file.fileno())):
                    return None
                checksum, code = (
                    file.read(_DIGEST_BYTES),
                    file.read(min(status.st_size, self.limit)),
                )
        except OSError:
            return None
        if checksum != self._checksum(key, code):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # eviction goes by time of last use
        return code

    def write(self, key: str, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if not _is_private(self.folder.stat()):
                return
            descriptor, temporary = tempfile.mkstemp(_SUFFIX, dir=self.folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(self._checksum(key, code) + code)
                os.replace(temporary, self._path(key))
            except BaseException:
                os.unlink(temporary)
                raise
            # Listing the folder is slow. Sweeping by chance, in proportion to the bytes written,
            # keeps it bounded however many short-lived processes share it.
            if _random.random() * self.limit < (len(code) + _BLOCK_BYTES) * _SWEEPS_PER_LIMIT:
                self._sweep()

    def _sweep(self) -> None:
        """Delete the entries used longest ago, leaving room to grow until the next sweep."""
        entries = []
        for path in self.folder.glob("*" + _SUFFIX):
            with contextlib.suppress(OSError):  # another process may be sweeping too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size + _BLOCK_BYTES, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self.limit // 2:
                path.unlink(missing_ok=True)
