"""Python runs this as it starts, in each process of the user's command. It costs nothing until torch is imported.

The command may start any Python, so this file needs only the standard library.
"""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_FOLDER = os.environ.get("KSCAN_RECORDING")
_importing: list[ModuleType] = []
_observers: list[Any] = []


def _start_recording(folder: str) -> None:
    with _noting_errors(folder):
        from kscan_validate.recorded.hooks import Hooks

        _observers.append(Hooks(Path(folder), _importing).imported)


@contextlib.contextmanager
def _noting_errors(folder: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's command must run all the same
        Path(folder, f"{os.getpid()}.error").write_text(f"{sys.executable} cannot record: {error!r}", "utf-8")


def _watch(loader: Any, folder: str) -> None:
    execute = loader.exec_module

    def exec_module(self: Any, module: ModuleType) -> None:
        _importing.append(module)
        try:
            execute(self, module)
            for observe in _observers:
                with _noting_errors(folder):
                    observe(module)
        finally:
            _importing.remove(module)
        if module.__name__ == "torch" and not _observers:
            _start_recording(folder)

    loader.exec_module = exec_module


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if _FOLDER:
    _watch(importlib.machinery.SourceFileLoader, _FOLDER)
    _watch(importlib.machinery.ExtensionFileLoader, _FOLDER)
_run_the_one_that_this_hides()
