"""Run a function in a forked process, so that a crash, a hang or a poisoned GPU context costs nothing else.

Forking keeps the imports that the caller has paid for. The caller must not have initialised the GPU.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Generic, Literal, NoReturn, TypeVar

T = TypeVar("T")

_OUTPUT_KEPT = 4000
_EXIT_CHECK_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1
_FORKING = threading.Lock()  # some libraries' fork handlers refuse a second fork while one is under way


@dataclass(frozen=True)
class Attempt(Generic[T]):
    status: Literal["returned", "raised", "crashed", "timed-out"]
    value: T | None = None
    error: str = ""  # "Type: message", or how the process ended
    output: str = ""  # the end of what it wrote to standard output and error
    seconds: float = 0.0


def isolated(function: Callable[[], T], timeout: float, *, own_group: bool = False) -> Attempt[T]:
    """Call `function` in a child process. Its result must pickle.

    With `own_group`, whatever the child has started is stopped along with it.
    """
    started = time.monotonic()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    sys.stderr.flush()
    with tempfile.TemporaryFile() as log, receiver:
        with _FORKING:
            child = os.fork()
        if child == 0:
            _serve(function, sender, log.fileno(), own_group)
        sender.close()
        try:
            status, value, error = _await_answer(child, receiver, started + timeout)
        finally:
            for kill in (os.killpg, os.kill) if own_group else (os.kill,):
                with contextlib.suppress(ProcessLookupError):
                    kill(child, signal.SIGKILL)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
        output = log.read().decode(errors="replace")
    if status == "crashed":
        error = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    elif status == "timed-out":
        error = f"still running after {timeout:g} s"
    return Attempt(status, value, error, output, time.monotonic() - started)


def _await_answer(
    child: int, receiver: Connection, deadline: float
) -> tuple[Literal["returned", "raised", "crashed", "timed-out"], T | None, str]:
    # A grandchild can hold the pipe open after the child has died, so its end alone is no sign.
    while not receiver.poll(min(_EXIT_CHECK_SECONDS, max(0.0, deadline - time.monotonic()))):
        if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) and not receiver.poll():
            return "crashed", None, ""
        if time.monotonic() >= deadline:
            return "timed-out", None, ""
    try:
        status, value, error = receiver.recv()
    except EOFError:
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        return "crashed", None, ""
    return status, value, error


def _serve(function: Callable[[], object], sender: Connection, log: int, own_group: bool) -> NoReturn:
    try:
        if sys.platform == "linux":  # never outlive the caller and keep its GPU busy
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if own_group:
            os.setpgid(0, 0)
        faulthandler.disable()  # a crash is an expected answer, and its traceback would bury the output
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.stdout = sys.stderr = open(1, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
        try:
            sender.send(("returned", function(), ""))
        except BaseException as error:
            sender.send(("raised", None, f"{type(error).__name__}: {error}"))
    finally:
        os._exit(0)
