"""Run a script's steps on the GPU, in as few processes as their faults allow."""

from __future__ import annotations

import ctypes
import pickle
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import IO, Any, Literal
from unittest import SkipTest

import msgspec

from kscan_validate.isolation import isolated
from kscan_validate.source.plan import REPORTS_FAILURE

Failure = Literal["", "refused", "failed", "hung", "memory", "unusable"]
Triple = tuple[int, int, int]

# The untouched build gets this long, or this many times what the widened build took, before it counts as hung.
_PATIENCE_SECONDS = 5.0
_PATIENCE_FACTOR = 20


class Wrap(msgspec.Struct):
    reached: int
    wraps: int
    on_device: int
    bits: int
    is_signed: int
    operation: int
    block: Triple
    thread: Triple
    left: int
    right: int
    kept: int


class Seen(msgspec.Struct):
    """What a library's runtime saw during its last call."""

    launches: list[tuple[Triple, Triple]] = []
    sites: list[Wrap] = []


@dataclass
class Result:
    value: Any = None
    failure: Failure = ""
    detail: str = ""
    build: str = ""  # the one that ran last
    seen: Seen = field(default_factory=Seen)


Step = Callable[[ModuleType], Any]


def run_steps(
    script: Path, steps: Mapping[str, Step], goes_on: Callable[[dict[str, Result]], bool], deadline: float
) -> dict[str, Result]:
    """A fault spoils the GPU context, so the steps after one start in a new process."""
    results: dict[str, Result] = {}
    while len(results) < len(steps) and goes_on(results):
        with tempfile.TemporaryFile(buffering=0) as journal:
            attempt = isolated(
                lambda: _Child(script, journal).run(steps, results, goes_on),
                max(deadline - time.monotonic(), 0.1),
            )
            journal.seek(0)
            running, build = next(name for name in steps if name not in results), ""
            for name, record in _records(journal):
                if isinstance(record, Result):
                    results[name] = record
                else:
                    running, build = name, record
        said = " ".join(attempt.output.split())[-300:]
        if running in results:
            if said and results[running].failure == "refused":
                results[running].detail += f" after printing: {said}"
        elif attempt.status == "timed-out":
            results[running] = Result(failure="unusable", detail="it passed the time limit", build=build)
        elif "SIGALRM" in attempt.error:
            results[running] = Result(failure="hung", detail="hang: stopped at the time limit", build=build)
        elif "undefined symbol" in said and REPORTS_FAILURE.search(symbol := said.split()[-1]):
            results[running] = Result(failure="refused", detail=f"a check fails, and calls {symbol}", build=build)
        else:
            is_crash = attempt.status == "crashed" and "symbol lookup error" not in said
            detail = f"crash: {attempt.error}" if is_crash else said.rpartition(".so: ")[2] or attempt.error
            results[running] = Result(failure="failed" if is_crash else "unusable", detail=detail, build=build)
    return results


def _records(journal: IO[bytes]) -> list[tuple[str, Result | str]]:
    records = []
    while True:
        try:
            records.append(pickle.load(journal))
        except EOFError:
            return records


class _Child:
    def __init__(self, script: Path, journal: IO[bytes]) -> None:
        self._script: Any = ModuleType(script.stem)
        self._script.__file__ = str(script.absolute())
        exec(compile(script.read_bytes(), str(script), "exec"), vars(self._script))
        self._journal = journal
        self._call = self._script.call
        vars(self._script)["call"] = self._watched_call
        self._step = ""
        self._result = Result()
        self._reference_seconds: dict[str, float] = {}

    def run(
        self, steps: Mapping[str, Step], results: dict[str, Result], goes_on: Callable[[dict[str, Result]], bool]
    ) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for self._step in [name for name in steps if name not in results]:
            self._result = result = results[self._step] = Result()
            pickle.dump((self._step, ""), self._journal)
            try:
                result.value = steps[self._step](self._script)
            except (SkipTest, RuntimeError, OSError) as error:
                result.failure, result.detail = _classified(error)
            pickle.dump((self._step, result), self._journal)
            if result.failure or not goes_on(results):
                return

    def _watched_call(self, build: str, case: str, *rest: int) -> Any:
        self._result.build = build
        pickle.dump((self._step, build), self._journal)
        library = self._script.load(build, case)
        started = time.monotonic()
        if build != "widened" and case in self._reference_seconds:
            patience = max(_PATIENCE_SECONDS, _PATIENCE_FACTOR * self._reference_seconds[case])
            signal.setitimer(signal.ITIMER_REAL, patience * (3 if build == "probed" else 1))
        try:
            return self._call(build, case, *rest)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            if build == "widened":
                self._reference_seconds[case] = time.monotonic() - started
            library.kscan_report.restype = ctypes.c_char_p
            self._result.seen = msgspec.json.decode(library.kscan_report(), type=Seen)


def _classified(error: Exception) -> tuple[Failure, str]:
    detail = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
    if isinstance(error, SkipTest) or "out of memory" in detail:
        return "memory", detail
    kind, _, reason = detail.partition(": ")
    if kind == "refused":
        return "refused", reason
    # A build for another GPU fails at its launch too, but says nothing about the code.
    is_ours = kind in ("device fault", "failed call", "stray write", "stopped") and not any(
        words in reason for words in ("kernel image", "unsupported toolchain", "invalid device function")
    )
    return ("failed" if is_ours else "unusable"), detail
