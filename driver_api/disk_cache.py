"""A disposable on-disk store: any fault reads as a miss, and a failed write is dropped."""

import contextlib
import hashlib
import os
from pathlib import Path

_MAGIC = b"clcuda-store-1\n"
_HEADER_SIZE = len(_MAGIC) + hashlib.sha256().digest_size


def folder() -> Path:
    """Return the cache folder, which may not exist yet."""
    if chosen := os.environ.get("CLCUDA_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("clcuda", appauthor=False)


def load(kind: str, key: str) -> bytes | None:
    """Return what was saved under the key, or None if it is absent or damaged."""
    path = _path(kind, key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    data = entry[_HEADER_SIZE:]
    return data if entry[:_HEADER_SIZE] == _header(path, data) else None


def save(kind: str, key: str, data: bytes) -> None:
    """Store the data so that a reader sees all of it or none of it."""
    path = _path(kind, key)
    scratch = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        # Entries hold code that gets run, so other users get no access to them.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch.write_bytes(_header(path, data) + data)
        os.replace(scratch, path)
    except OSError:
        pass
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _path(kind: str, key: str) -> Path:
    return folder() / kind / hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()


def _header(path: Path, data: bytes) -> bytes:
    # The name is summed too, so that an entry copied over another is refused.
    return _MAGIC + hashlib.sha256(path.name.encode() + data).digest()
