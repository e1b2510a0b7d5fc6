"""How the reports of two versions of kscan differ."""

from __future__ import annotations

import io
import os
import shlex
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from .corpus import git
from .scanner import Alarm, Kscan

REPOSITORY = Path(__file__).parents[1]
PACKAGE_FOLDERS = ("analyzer", "rules", "validate")


def kscan_at(revision: str | None, scratch: Path, min_confidence: str) -> Kscan:
    """kscan as of a git revision, which is unpacked into `scratch`. None is the work tree."""
    if revision is not None:
        archive = git(REPOSITORY, "archive", "--end-of-options", revision, *PACKAGE_FOLDERS)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch)
    source = REPOSITORY if revision is None else scratch
    search_path = os.pathsep.join(str(source / folder) for folder in PACKAGE_FOLDERS)
    # Two revisions can carry one version number, and so share cache entries.
    command = ["env", f"PYTHONPATH={search_path}", sys.executable, "-m", "kscan", "--no-cache"]
    return Kscan(shlex.join(command), min_confidence)


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Every difference between two JSON reports: "gained", "lost", "regraded" or "changed", and where."""
    # The trees are pinned, so a position is a steadier name than an id, whose recipe may change.
    before, after = ({(f["path"], f["line"], f["column"], f["rule"]): f for f in r["findings"]} for r in (old, new))
    for key in sorted(before.keys() | after.keys()):
        alarm = msgspec.convert(after.get(key) or before[key], Alarm)
        if key not in before or key not in after:
            yield "gained" if key in after else "lost", str(alarm)
        elif fields := _differing(before[key], after[key]):
            yield "regraded" if "confidence" in fields else "changed", f"{alarm} [{', '.join(fields)}]"
    if before == after and old["findings"] != new["findings"]:
        yield "changed", "the order of the findings, or one that shares its position with another"
    for name in _differing(old, new):
        if name == "summary":
            yield "changed", f"the summary [{', '.join(_differing(old[name], new[name]))}]"
        elif name != "findings":
            yield "changed", f"`{name}`"
