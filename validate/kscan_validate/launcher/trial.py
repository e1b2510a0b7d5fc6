"""One run of a script, in a process of its own, with some of the project's modules replaced by edited copies."""

from __future__ import annotations

import importlib.util
import runpy
import site
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from kscan_validate.autotuning import skip_autotuning


class Checksums(NamedTuple):
    """Of each argument and result."""

    control: list[float]
    case: list[float]


class _Edited:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self._files[name]) if name in self._files else None


def libraries(script: Path, project: str) -> list[str]:
    """The installed modules that importing the launcher loads. None of them, if that starts the GPU."""
    import torch

    runpy.run_path(str(script))
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages())
    files = {name: getattr(module, "__dict__", {}).get("__file__") or "" for name, module in list(sys.modules.items())}
    found = [name for name, file in files.items() if file.startswith(installed) and name.partition(".")[0] != project]
    return [] if torch.cuda.is_initialized() else found  # type: ignore[no-untyped-call]


def checksums(script: Path, case: str, edited: Mapping[str, Path]) -> Checksums:
    """The control's and then, unless it is the control, the case's own."""
    sys.meta_path.insert(0, _Edited(edited))
    names = runpy.run_path(str(script))
    skip_autotuning()
    results = [names["run"](names[each]) for each in dict.fromkeys(("control", case))]
    return Checksums(results[0], results[-1])


def failure(script: Path) -> tuple[str, list[tuple[str, int]]]:
    """The error that the example ends in, if any, and the name and line of each file that was running."""
    try:
        checksums(script, "example", {})
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        return f"{type(error).__name__}: {error}", [(Path(frame.filename).name, frame.lineno or 0) for frame in frames]
    return "", []
