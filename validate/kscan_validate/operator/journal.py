"""Work that survives the death of the process doing it."""

from __future__ import annotations

import contextlib
import pickle
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from kscan_validate.isolation import Attempt, isolated

Item = TypeVar("Item")
T = TypeVar("T")


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End this process after `seconds`, even while it waits for a kernel."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def journaled(work: Callable[[], Iterator[T]], timeout: float) -> tuple[list[T], Attempt[None]]:
    """Run a generator in a child process, and keep what it yielded however it ends."""
    with tempfile.TemporaryFile() as journal:

        def write() -> None:
            for entry in work():
                journal.write(pickle.dumps(entry))
                journal.flush()

        attempt = isolated(write, timeout)
        journal.seek(0)
        entries: list[Any] = []
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                entries.append(pickle.load(journal))
    return entries, attempt


def each_isolated(
    work: Callable[[Item], T],
    items: Sequence[Item],
    *,
    seconds_each: float,
    seconds: float,
    is_spent: Callable[[], bool] = bool,
) -> list[T | None]:
    """Call `work` on each item in a child process, and start another child when that one ends or `is_spent`.

    An item that ends its child gives None. The list is shorter than `items` if `seconds` ran out.
    """
    results: list[T | None] = []
    deadline = time.monotonic() + seconds

    def rest() -> Iterator[T]:
        for item in items[len(results) :]:
            with time_limit(seconds_each):
                result = work(item)
            yield result
            if is_spent():
                return

    while len(results) < len(items) and time.monotonic() < deadline:
        done, attempt = journaled(rest, deadline - time.monotonic())
        results += done
        if attempt.status in ("raised", "crashed") and len(results) < len(items):
            results.append(None)
    return results
