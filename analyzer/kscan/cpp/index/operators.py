"""The functions that a framework's own list names as public operators. Any input can reach these."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from kscan.source import decode

_ENTRY = re.compile(r"^(?:- func: (\w+)|    [A-Z][\w, ]*: (\w+)\s*$)", re.MULTILINE)


def operators(root: Path, lists: Iterable[str]) -> dict[str, str]:
    """From each function in the form of PyTorch's `native_functions.yaml` to the operator that it implements."""
    found: dict[str, str] = {}
    operator = ""
    for path in (root / name for name in lists):
        for declared, implementation in _ENTRY.findall(decode(path.read_bytes())) if path.is_file() else ():
            operator = declared or operator
            found.setdefault(declared or implementation, operator)
    return found
