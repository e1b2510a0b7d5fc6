"""Proposed fixes as a unified diff, which `git apply` and `patch -p1` take."""

from __future__ import annotations

import os
from difflib import diff_bytes, unified_diff
from io import BytesIO

from kscan.report.model import Rewrite


def unified(rewrite: Rewrite) -> bytes:
    before, after = BytesIO(rewrite.before).readlines(), BytesIO(rewrite.after).readlines()
    lines = diff_bytes(unified_diff, before, after, _name("a", rewrite.path), _name("b", rewrite.path))
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _name(side: str, path: str) -> bytes:
    name = os.fsencode(f"{side}/{path}")
    if path.isprintable() and not {'"', "\\"} & set(path):
        return name + (b"\t" if " " in path else b"")
    return b'"' + b"".join(bytes([c]) if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in name) + b'"'
