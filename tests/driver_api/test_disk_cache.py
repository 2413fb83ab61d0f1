import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clcuda.driver_api import disk_cache


def test_entries_are_kept_by_kind_and_key(cache_folder):
    disk_cache.save("a", "../key", b"one")
    disk_cache.save("b", "../key", b"")
    assert [disk_cache.load(kind, "../key") for kind in "abc"] == [b"one", b"", None]
    assert sorted(path.name for path in cache_folder.iterdir()) == ["a", "b"]


@pytest.mark.parametrize("damage", [lambda d: d[:-1], lambda d: b"", lambda d: d[:-1] + b"!"])
def test_a_damaged_entry_is_a_miss_and_can_be_replaced(cache_folder, damage):
    disk_cache.save("a", "key", b"data")
    (entry,) = (cache_folder / "a").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert disk_cache.load("a", "key") is None
    disk_cache.save("a", "key", b"new")
    assert disk_cache.load("a", "key") == b"new"


def test_a_folder_that_cannot_be_written_is_survived(cache_folder):
    cache_folder.write_text("a file in the way stops root too")
    disk_cache.save("a", "key", b"data")
    assert disk_cache.load("a", "key") is None


def test_an_interrupted_write_leaves_the_old_entry(cache_folder, monkeypatch):
    def interrupt(*paths):
        raise KeyboardInterrupt

    disk_cache.save("a", "key", b"old")
    monkeypatch.setattr("os.replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        disk_cache.save("a", "key", b"new")
    assert disk_cache.load("a", "key") == b"old"
    assert len(list((cache_folder / "a").iterdir())) == 1


def test_readers_see_whole_entries_while_others_write():
    versions = [bytes([n]) * 100_000 for n in range(40)]

    def write_and_read(data):
        disk_cache.save("a", "key", data)
        return disk_cache.load("a", "key")

    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(write_and_read, versions))
    if sys.platform == "win32":  # a file cannot be opened while it is replaced, which is a miss
        found.discard(None)
    assert found and found <= set(versions)
