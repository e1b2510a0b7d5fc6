"""Read a git repository without letting it run anything.

A repository's own config can name programs: a file-system monitor, content filters, diff drivers, hooks, and the
transport that fetches a partial clone's missing objects. Only plumbing commands are used, with all of those off.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kscan.errors import KscanError

_SAFE_FLAGS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_SAFE_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "KSCAN_BLANK": ""}
_RAW_DIFF = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
_FULL_HISTORY = "run `git fetch --unshallow`, or check out with `fetch-depth: 0` (GitHub) or `GIT_DEPTH: 0` (GitLab)"


class Difference(NamedTuple):
    """Blob ids of a file's two sides. None is a side with no regular file, or the working tree's side."""

    old: str | None
    new: str | None


class Repository:
    def __init__(self, root: Path) -> None:
        if not (root / ".git").exists():
            raise KscanError(f"--diff and --staged need a git checkout, and {root} is not in one")
        self.root = root

    def commit(self, ref: str) -> str | None:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", statuses=(0, 1))
        return found.decode().strip() or None

    def head(self) -> str:
        """Before the first commit, the empty tree."""
        return self.commit("HEAD") or self._run("hash-object", "-t", "tree", "--stdin").decode().strip()

    def fork_point(self, ref: str) -> str:
        """Where the current branch left `ref`."""
        commit = self.commit(ref)
        if commit and (base := self._run("merge-base", commit, "HEAD", statuses=(0, 1)).decode().strip()):
            return base
        problem = f"`{ref}` shares no commit with HEAD" if commit else f"git knows no commit `{ref}`"
        if self._run("rev-parse", "--is-shallow-repository").strip() == b"true":
            raise KscanError(f"{problem} in this shallow clone; {_FULL_HISTORY}")
        if commit:
            raise KscanError(f"{problem}; name the branch that this one will be merged into")
        if self.commit(f"origin/{ref}"):
            raise KscanError(f"{problem}; did you mean `origin/{ref}`?")
        raise KscanError(f"{problem}; check the name with `git branch --all`, or fetch it with `git fetch origin`")

    def staged(self, base: str) -> dict[Path, Difference]:
        """From `base` to the index."""
        return self._differences(self._run("diff-index", "--cached", *_RAW_DIFF, base, "--", flags=self._no_filters))

    def unstaged(self) -> dict[Path, Difference]:
        """From the index to the working tree. Files that were only touched may be listed too."""
        return self._differences(self._run("diff-files", *_RAW_DIFF, flags=self._no_filters))

    def untracked(self) -> list[Path]:
        names = self._run("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
        return [self.root / os.fsdecode(name) for name in names]

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Contents as stored, with no filter applied."""
        wanted = sorted(set(ids))
        if not wanted:
            return {}
        output = self._run(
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

    @cached_property
    def _no_filters(self) -> list[str]:
        """git runs a file's clean filter when its timestamp alone does not tell whether it changed."""
        keys = self._run("config", "-z", "--name-only", "--get-regexp", r"^filter\.", statuses=(0, 1)).split(b"\0")
        return [flag for key in keys if key for flag in _blanking(os.fsdecode(key))]

    def _differences(self, raw: bytes) -> dict[Path, Difference]:
        fields = raw.split(b"\0")[:-1]
        differences = {}
        for header, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = header.decode().lstrip(":").split()
            path = self.root / os.fsdecode(name)
            differences[path] = Difference(_regular(old_mode, old), _regular(new_mode, new))
        return differences

    def _run(
        self, *arguments: str, flags: Iterable[str] = (), stdin: bytes = b"", statuses: tuple[int, ...] = (0,)
    ) -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", str(self.root), *_SAFE_FLAGS, *flags, *arguments],
                input=stdin,
                capture_output=True,
                env={**os.environ, **_SAFE_ENVIRONMENT},
            )
        except FileNotFoundError as error:
            raise KscanError("--diff and --staged need git, which is not on PATH") from error
        if done.returncode not in statuses:
            raise KscanError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout


def _blanking(key: str) -> tuple[str, ...]:
    # -c cuts a key at its first "=", which a filter's name may hold. --config-env does not, but needs git 2.31.
    return (f"--config-env={key}=KSCAN_BLANK",) if "=" in key else ("-c", f"{key}=")


def _regular(mode: str, blob: str) -> str | None:
    return blob if mode.startswith("100") and blob.strip("0") else None
