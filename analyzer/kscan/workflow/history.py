"""A checkout's commits, and how its index differs from them and from the working tree."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kscan.errors import KscanError
from kscan.git import Git

_RAW_DIFF = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
_FULL_HISTORY = "run `git fetch --unshallow`, or check out with `fetch-depth: 0` (GitHub) or `GIT_DEPTH: 0` (GitLab)"


class Difference(NamedTuple):
    """Blob ids of a file's two sides. None is a side with no regular file, or the working tree's side."""

    old: str | None
    new: str | None


class Repository(Git):
    def __init__(self, root: Path) -> None:
        if not (root / ".git").exists():
            raise KscanError(f"--diff and --staged need a git checkout, and {root} is not in one")
        super().__init__(root)

    def commit(self, ref: str) -> str | None:
        found = self.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", statuses=(0, 1))
        return found.decode().strip() or None

    def head(self) -> str:
        """Before the first commit, the empty tree."""
        return self.commit("HEAD") or self.run("hash-object", "-t", "tree", "--stdin").decode().strip()

    def fork_point(self, ref: str, tip: str = "HEAD") -> str:
        """Where the branch that ends at `tip` left `ref`."""
        commit = self.commit(ref)
        if commit and (base := self.run("merge-base", commit, tip, statuses=(0, 1)).decode().strip()):
            return base
        problem = f"`{ref}` shares no commit with {tip}" if commit else f"git knows no commit `{ref}`"
        if self.run("rev-parse", "--is-shallow-repository").strip() == b"true":
            raise KscanError(f"{problem} in this shallow clone; {_FULL_HISTORY}")
        if commit:
            raise KscanError(f"{problem}; name the branch that this one will be merged into")
        if self.commit(f"origin/{ref}"):
            raise KscanError(f"{problem}; did you mean `origin/{ref}`?")
        raise KscanError(f"{problem}; check the name with `git branch --all`, or fetch it with `git fetch origin`")

    def merging(self) -> list[str]:
        """The other parents of a merge that is under way."""
        # git runs the pre-merge-commit hook before it writes MERGE_HEAD, with a variable named for each of them.
        heads = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
        listed = self.root / os.fsdecode(self.run("rev-parse", "--git-path", "MERGE_HEAD").removesuffix(b"\n"))
        heads += listed.read_bytes().decode().split() if listed.is_file() else []
        return sorted({commit for head in heads if (commit := self.commit(head))})

    def published_bases(self, tip: str, remote: str) -> list[str]:
        """The commits, of those that a remote has, on which the rest of a branch is built."""
        rows = self.run("rev-list", "--boundary", tip, "--not", f"--remotes={remote}", "--").decode().split()
        return [row[1:] for row in rows if row.startswith("-")]

    def staged(self, base: str) -> dict[Path, Difference]:
        """From `base` to the index."""
        return self._differences(self.run("diff-index", "--cached", *_RAW_DIFF, base, "--", flags=self._no_filters))

    def unstaged(self) -> dict[Path, Difference]:
        """From the index to the working tree. Files that were only touched may be listed too."""
        return self._differences(self.run("diff-files", *_RAW_DIFF, flags=self._no_filters))

    @cached_property
    def _no_filters(self) -> list[str]:
        """git runs a file's clean filter when its timestamp alone does not tell whether it changed."""
        keys = self.run("config", "-z", "--name-only", "--get-regexp", r"^filter\.", statuses=(0, 1)).split(b"\0")
        return [flag for key in keys if key for flag in _blanking(os.fsdecode(key))]

    def _differences(self, raw: bytes) -> dict[Path, Difference]:
        fields = raw.split(b"\0")[:-1]
        differences = {}
        for header, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = header.decode().lstrip(":").split()
            path = self.root / os.fsdecode(name)
            differences[path] = Difference(_regular(old_mode, old), _regular(new_mode, new))
        return differences


def _blanking(key: str) -> tuple[str, ...]:
    # -c cuts a key at its first "=", which a filter's name may hold. --config-env does not, but needs git 2.31.
    return (f"--config-env={key}=KSCAN_BLANK",) if "=" in key else ("-c", f"{key}=")


def _regular(mode: str, blob: str) -> str | None:
    return blob if mode.startswith("100") and blob.strip("0") else None
