"""List a project's source files, without those that git ignores."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from kscan.git import Git
from kscan.project.root import SOURCE_SUFFIXES
from kscan.project.sparse import SparseFiles
from kscan.source import decode

_LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test of relative paths against gitignore patterns."""
    lines = list(patterns)
    if not lines:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines).match_file


def walk(top: Path, suffixes: tuple[str, ...] = SOURCE_SUFFIXES) -> list[str]:
    """The source files below a folder, by its own .gitignore files. Links to folders are not followed."""
    found = []
    rules: list[tuple[str, Callable[[str], bool]]] = []

    def ignored(path: str) -> bool:
        return any(path.startswith(base) and matches(path[len(base) :]) for base, matches in rules)

    for folder, folders, names in os.walk(top):
        if ".gitignore" in names:
            rules.append((folder + os.sep, matcher(decode(Path(folder, ".gitignore").read_bytes()).splitlines())))
        folders[:] = [name for name in folders if name != ".git" and not ignored(os.path.join(folder, name, ""))]
        paths = (os.path.join(folder, name) for name in names if name.endswith(suffixes))
        found += [path for path in paths if not ignored(path)]
    return found


def source_files(root: Path, suffixes: tuple[str, ...] = SOURCE_SUFFIXES) -> tuple[list[str], SparseFiles]:
    # Hooks run with GIT_DIR and its like set, perhaps for another checkout than this one.
    git = Git(root, {name: value for name, value in os.environ.items() if name not in _LOCATING_VARIABLES})
    if not (root / ".git").exists():
        return walk(root, suffixes), SparseFiles(git, {})
    files = git.files()

    def placed(names: Iterable[str]) -> dict[str, str]:
        return {os.path.normpath(f"{root}/{name}"): name for name in names if name.endswith(suffixes)}

    absent = {path: files.skipped[name] for path, name in placed(files.skipped).items() if not os.path.lexists(path)}
    return [*placed(files.tracked + files.untracked)], SparseFiles(git, absent)
