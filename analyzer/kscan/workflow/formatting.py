"""Lay out the lines that a fix changed as the project's `.clang-format` asks."""

from __future__ import annotations

import shutil
import subprocess
from difflib import SequenceMatcher
from pathlib import Path

from kscan.errors import KscanError
from kscan.project.root import SOURCE_SUFFIXES

_SECONDS = 60
_STYLE_FILES = (".clang-format", "_clang-format")


def format_changes(path: Path, before: bytes, after: bytes) -> bytes:
    """Raises KscanError if clang-format is there, has a style to follow, and fails."""
    program = shutil.which("clang-format")
    has_style = any((folder / name).is_file() for folder in path.parents for name in _STYLE_FILES)
    if not program or not has_style or not path.name.endswith(SOURCE_SUFFIXES) or path.suffix == ".py":
        return after
    changes = SequenceMatcher(None, before.split(b"\n"), after.split(b"\n"), autojunk=False).get_opcodes()
    lines = [f"--lines={first + 1}:{last}" for kind, _, _, first, last in changes if kind in ("replace", "insert")]
    if not lines:
        return after
    command = [program, f"--assume-filename={path}", "--style=file", "--sort-includes=false", *lines]
    try:
        done = subprocess.run(command, input=after, capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KscanError(f"clang-format failed: {error}") from error
    if done.returncode or not done.stdout:
        raise KscanError(f"clang-format failed: {done.stderr.decode(errors='replace').partition(chr(10))[0]}")
    return done.stdout
