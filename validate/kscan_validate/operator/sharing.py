"""Let several processes use one card: each reserves the memory of a large run before making it."""

from __future__ import annotations

import contextlib
import fcntl
import math
import time
from collections.abc import Iterator
from pathlib import Path

_UNIT = 2**30


@contextlib.contextmanager
def exclusively(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def reserved(path: Path, needed: int, capacity: int) -> Iterator[None]:
    """Each unit of memory is a lock on one byte of `path`, so a process that dies gives its share back."""
    units = max(1, capacity // _UNIT)
    wanted = min(units, math.ceil(needed / _UNIT))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        held: set[int] = set()
        # One process gathers at a time, so two never hold half of what each needs.
        with exclusively(path.with_suffix(".queue")):
            while len(held) < wanted:
                for unit in range(units):
                    if len(held) < wanted:
                        with contextlib.suppress(BlockingIOError, PermissionError):
                            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, unit)
                            held.add(unit)
                time.sleep(0.01 * (len(held) < wanted))
        yield
