"""Running nvcc, hipcc or a host compiler."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path


def run_compiler(command: Sequence[str], folder: Path, seconds: float) -> subprocess.CompletedProcess[str]:
    """Both streams are in `stdout`, in English, so that diagnostics can be parsed."""
    return subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "HIP_PLATFORM": "amd", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=seconds,
        check=False,
    )
