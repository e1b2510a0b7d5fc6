"""Let several processes use one card: each reserves the memory of a large run before making it."""

from __future__ import annotations

import contextlib
import fcntl
import math
import random
import time
from collections.abc import Iterator
from pathlib import Path

_UNIT = 2**30
_PATIENCE_SECONDS = 20.0
_POLL_SECONDS = 0.01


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

        def gather() -> bool:
            for unit in range(units):
                with contextlib.suppress(BlockingIOError, PermissionError):
                    if len(held) < wanted:
                        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, unit)
                        held.add(unit)
            return len(held) == wanted

        # At first it takes all or nothing, so that a small run can use what a large one is waiting to add to.
        patience = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < patience and not gather():
            fcntl.lockf(file, fcntl.LOCK_UN)
            held.clear()
            time.sleep(random.SystemRandom().uniform(0, 4 * _POLL_SECONDS))
        if len(held) < wanted:
            # One process hoards at a time, so two never hold half of what each needs.
            with exclusively(path.with_suffix(".queue")):
                while not gather():
                    time.sleep(_POLL_SECONDS)
        yield
