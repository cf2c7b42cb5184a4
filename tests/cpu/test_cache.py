"""The disk cache under faults: each ends in the right bytes or a miss."""

import os
import stat

import pytest

from lazyarr.cpu.llvm import disk_cache
from lazyarr.cpu.llvm.disk_cache import DiskCache

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
CODE = bytes(range(256)) * 4


@pytest.fixture
def disk(cache_folder):
    disk = DiskCache(disk_cache.default_folder(), "this CPU")
    disk.write("key", CODE)
    assert disk.folder == cache_folder
    assert disk.read("key") == CODE
    return disk


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:10],
        lambda data: data[:-1],
        lambda data: bytes(len(data)),
        lambda data: data[:500] + b"?" + data[501:],
    ],
    ids=["empty", "stub", "truncated", "zeroed", "flipped"],
)
def test_damaged_entry_is_a_miss_and_is_replaced(disk, damage):
    (path,) = disk.folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert disk.read("key") is None
    disk.write("key", CODE)
    assert disk.read("key") == CODE


@pytest.mark.parametrize(("origin", "key"), [("other CPU", "key"), ("this CPU", "other key")])
def test_foreign_entry_is_a_miss_even_under_the_right_name(disk, origin, key):
    (ours,) = disk.folder.iterdir()
    other = DiskCache(disk.folder, origin)
    assert other.read(key) is None
    other.write(key, b"foreign")
    (theirs,) = set(disk.folder.iterdir()) - {ours}
    theirs.replace(ours)
    assert disk.read("key") is None


@pytest.mark.parametrize("name", ["cpu/math/floats.py", "capture/a.py", "new/a.py", "cpu/a.ll"])
def test_source_digest_follows_the_source(tmp_path, monkeypatch, name):
    source = tmp_path / name
    source.parent.mkdir(parents=True)
    monkeypatch.setattr("lazyarr.__path__", [str(tmp_path)])
    assert disk_cache.source_digest() is None
    (tmp_path / "__init__.py").touch()
    source.write_text("x = 1")
    before = disk_cache.source_digest()
    source.write_text("x = 2")
    assert disk_cache.source_digest() != before


@posix_only
def test_entries_are_private(disk):
    (path,) = disk.folder.iterdir()
    assert stat.S_IMODE(disk.folder.stat().st_mode) == 0o700
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix_only
@pytest.mark.parametrize("mode", [0o720, 0o702])
def test_what_others_can_write_is_not_used(disk, mode):
    (path,) = disk.folder.iterdir()
    path.chmod(mode)
    assert disk.read("key") is None
    path.chmod(0o600)
    disk.folder.chmod(mode)
    assert disk.read("key") is None
    disk.write("another", CODE)
    assert list(disk.folder.iterdir()) == [path]


@posix_only
def test_what_another_user_owns_is_not_used(disk, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: disk.folder.stat().st_uid + 1)
    assert disk.read("key") is None


def test_failed_write_leaves_the_old_entry_and_nothing_else(disk, monkeypatch):
    def full(*_):
        raise OSError("no space left on device")

    monkeypatch.setattr(os, "replace", full)
    disk.write("key", b"new")
    assert disk.read("key") == CODE
    assert len(list(disk.folder.iterdir())) == 1


def test_size_is_bounded_and_entries_in_use_survive(disk):
    disk.limit = 60_000
    stranger = disk.folder / "notes.txt"
    stranger.write_text("not ours")
    for i in range(200):
        disk.write(str(i), CODE)
        assert disk.read("key") == CODE
        for path in disk.folder.iterdir():  # file times are too coarse for a loop this quick
            os.utime(path, (path.stat().st_mtime - 1,) * 2)
    assert sum(path.stat().st_size for path in disk.folder.iterdir()) <= disk.limit
    assert disk.read("0") is None
    assert stranger.exists()
