"""Run git without letting a repository run anything.

A repository's own config can name programs: a file-system monitor, content filters, diff drivers, hooks, and the
transport that fetches a partial clone's missing objects. Only plumbing commands are used, with all of those off.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kscan.errors import KscanError

_SAFE_FLAGS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_SAFE_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "KSCAN_BLANK": ""}


class Files(NamedTuple):
    """Names start at the top of the checkout, with forward slashes."""

    tracked: list[str]
    untracked: list[str]  # and not ignored
    skipped: dict[str, str]  # the blob of each tracked file that git does not look for on disk, as in a sparse checkout


class Git:
    def __init__(self, root: Path, environment: Mapping[str, str] = os.environ) -> None:
        self.root = root
        self._environment = {**environment, **_SAFE_ENVIRONMENT}

    def files(self) -> Files:
        found = Files([], [], {})
        for row in os.fsdecode(self.run("ls-files", "-ztso", "--exclude-standard")).split("\0")[:-1]:
            if row[0] == "?":
                found.untracked.append(row[2:])
                continue
            header, _, name = row.partition("\t")
            found.tracked.append(name)
            if header.startswith("S 100"):  # a regular file with the skip-worktree bit
                found.skipped[name] = header.split()[2]
        return found

    def unfetched(self) -> set[str]:
        """The objects of the index that a partial clone lacks."""
        rows = self.run("rev-list", "--objects", "--indexed-objects", "--missing=print", "--quiet").decode().split()
        return {row[1:] for row in rows}

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Contents as stored, with no filter applied."""
        wanted = sorted(set(ids))
        if not wanted:
            return {}
        output = self.run(
            "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in wanted).encode(), statuses=(0, 128)
        )
        contents, position = {}, 0
        for blob in wanted:
            start = output.find(b"\n", position) + 1
            header = output[position:start].split()
            if len(header) != 3:
                raise KscanError(
                    f"this clone lacks the contents of a changed file (object {blob[:12]}). kscan never fetches: "
                    "in a partial clone, first run `git diff --stat` against the same commit"
                )
            position = start + int(header[2]) + 1
            contents[blob] = output[start : position - 1]
        return contents

    def run(
        self, *arguments: str, flags: Iterable[str] = (), stdin: bytes = b"", statuses: tuple[int, ...] = (0,)
    ) -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", str(self.root), *_SAFE_FLAGS, *flags, *arguments],
                input=stdin,
                capture_output=True,
                env=self._environment,
            )
        except FileNotFoundError as error:
            raise KscanError(f"git is needed to read the checkout at {self.root}, and is not on PATH") from error
        if done.returncode not in statuses:
            raise KscanError(
                f"git {arguments[0]} failed in {self.root}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout
