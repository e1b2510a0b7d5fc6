"""The two sides of a change, as overlays on the working tree. Nothing is checked out."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from kscan.project.root import SOURCE_SUFFIXES
from kscan.workflow.files import Overlay, read
from kscan.workflow.git import Difference, Repository


class Change(NamedTuple):
    files: list[Path]
    after: Overlay
    parents: list[Overlay]  # a merge has two, and what either of them held is not new


def read_change(root: Path, ref: str | None, from_index: bool) -> Change:
    """What changed since the branch left `ref`, or else since HEAD; in the index, or else in the working tree."""
    repository = Repository(root)
    bases = [repository.head() if ref is None else repository.fork_point(ref)]
    if merging := repository.commit("MERGE_HEAD"):
        bases.append(merging)

    staged = [_sources(repository.staged(base)) for base in bases]
    unstaged = _sources(repository.unstaged())
    untracked = [path for path in repository.untracked() if _is_source(path)]
    # Each side, as the blobs in which it may differ from the working tree.
    index: dict[Path, str | None] = {
        **dict.fromkeys(untracked),
        **{path: difference.new for path, difference in staged[0].items()},
        **{path: difference.old for path, difference in unstaged.items()},
    }
    parents = [index | {path: difference.old for path, difference in changes.items()} for changes in staged]
    contents = repository.blobs(blob for side in (index, *parents) for blob in side.values() if blob)

    def overlay(side: dict[Path, str | None]) -> Overlay:
        versions = {path: contents[blob] if blob else None for path, blob in side.items()}
        return {path: data for path, data in versions.items() if not _same(data, read(path, {}))}

    after = overlay(index) if from_index else {}
    befores = list(map(overlay, parents))
    files = [path for path in sorted({*after, *befores[0]}) if not _same(read(path, after), read(path, befores[0]))]
    return Change(files, after, befores)


def _is_source(path: Path) -> bool:
    return path.name.endswith(SOURCE_SUFFIXES) and not path.is_symlink()


def _sources(differences: dict[Path, Difference]) -> dict[Path, Difference]:
    return {path: difference for path, difference in differences.items() if _is_source(path)}


def _same(first: bytes | None, second: bytes | None) -> bool:
    """git may store a file with other line ends than it checks out."""
    if first is None or second is None:
        return first is second
    return first.replace(b"\r\n", b"\n") == second.replace(b"\r\n", b"\n")
