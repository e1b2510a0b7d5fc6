"""What one version of kscan reports that another does not."""

from __future__ import annotations

import io
import os
import shlex
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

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


def changes(old: list[Alarm], new: list[Alarm]) -> Iterator[tuple[str, Alarm]]:
    """Each finding that was "gained", "lost" or "regraded", in the order of the source."""
    # The trees are pinned, so a position is a steadier name than an id, whose recipe may change.
    before, after = ({(a.path, a.line, a.column, a.rule): a for a in alarms} for alarms in (old, new))
    for key in sorted(before.keys() | after.keys()):
        if key not in before:
            yield "gained", after[key]
        elif key not in after:
            yield "lost", before[key]
        elif before[key].confidence != after[key].confidence:
            yield "regraded", after[key]
