"""The encoding of a user's file, as chardet finds it: for kernels, C headers and graphs."""

import hashlib

from clcuda.driver_api import disk_cache

_MARKED_OR_WIDE = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CANDIDATES = ("ascii", "utf-8", "iso8859-1", *_MARKED_OR_WIDE)
_SHORTEST_SAMPLE = 16  # chardet needs five characters to know UTF-16 that has no mark


def encoding_of(data: bytes, code_page: str = "utf-8") -> str:
    """The codec for a file that is, or starts with, `data`; `code_page` if it is not Unicode.

    Code pages are not told apart, since a few accented letters cannot settle which one it is.
    """
    # chardet takes longer to load than a cached kernel takes to run, so its answer is kept.
    key = hashlib.sha256(data).hexdigest()
    if (found := disk_cache.load("encodings", key)) is None:
        disk_cache.save("encodings", key, found := _detect(data).encode())
    name = found.decode()
    return name if name in _MARKED_OR_WIDE else code_page if name == "iso8859-1" else "utf-8"


def _detect(data: bytes) -> str:
    import chardet

    data = data.removesuffix(b"\x1a")  # DOS's end of file makes a short text look binary
    sample = data * (1 + _SHORTEST_SAMPLE // (len(data) + 1))
    result = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=_CANDIDATES,
        no_match_encoding="iso8859-1",
        compat_names=False,
    )
    return str(result["encoding"])
