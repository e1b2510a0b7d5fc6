"""The command line. Modules here import the analyzer inside functions, so that `--help` stays instant."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from kscan.cli.output import tell
from kscan.errors import OUT_OF_MEMORY, KscanError

EXIT_FINDINGS = 1
EXIT_FAILURE = 2
EXIT_INTERRUPTED = 130

_COMMAND_MODULES = {"explain": "explain", "repro": "confirm", "confirm": "confirm"}


class _Dispatcher(click.Command):
    """Runs the command that the first argument names, and otherwise a scan."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        atexit.register(gc.freeze)  # tracing every object at exit would only cost time
        name = "scan"
        if args and args[0] in _COMMAND_MODULES:
            name, *args = args
            info_name = f"{info_name} {name}"
        gc.set_threshold(5_000_000 if name == "scan" else 50_000)  # the engine collects between files
        with _exit_status():
            command: click.Command = getattr(import_module(f"kscan.cli.{_COMMAND_MODULES.get(name, name)}"), name)
            return command.make_context(info_name, args, parent, help_option_names=["-h", "--help"], **extra)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_status(), _termination_as_interrupt():
            if sys.stdout is None:
                raise KscanError("standard output is closed")
            return ctx.command.invoke(ctx)


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A CI job that is cancelled, or times out, then leaves no half-written file and no worker behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _exit_status() -> Iterator[None]:
    """Left to Python and click, a crash or Ctrl-C would exit with 1, which reads as "there are findings"."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except KeyboardInterrupt:
        tell("interrupted")
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None
    except Exception as error:
        tell(_describe(error))
        raise click.exceptions.Exit(EXIT_FAILURE) from None


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"error: {OUT_OF_MEMORY}"
    if isinstance(error, OSError) and error.filename:
        return f"error: {error.filename}: {error.strerror}"
    if isinstance(error, KscanError | OSError):
        return f"error: {error}"
    import traceback

    return f"internal error; please report it with this trace:\n{traceback.format_exc()}"


main = _Dispatcher("kscan")
