"""Order files by the folders that they share with another."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

_AFTER_SEPARATOR = chr(ord(os.sep) + 1)


@lru_cache(maxsize=256)
def _folders(origin: str) -> list[str]:
    """Each ends with a separator."""
    return [origin[: end + 1] for end, character in enumerate(origin) if character == os.sep]


def nearest_first(origin: str, paths: Sequence[str]) -> Iterator[str]:
    """`paths` is sorted, so a folder is a run of it, and far folders cost nothing until they are reached."""
    start = stop = bisect_left(paths, origin)
    for folder in reversed(_folders(origin)):
        first, last = bisect_left(paths, folder), bisect_left(paths, folder[:-1] + _AFTER_SEPARATOR)
        yield from sorted((*paths[first:start], *paths[stop:last]), key=len)
        start, stop = first, last
    yield from sorted((*paths[:start], *paths[stop:]), key=len)


def distance(origin: str, path: str) -> tuple[int, int, str]:
    """The key by which `nearest_first` orders."""
    return -sum(map(path.startswith, _folders(origin))), len(path), path
