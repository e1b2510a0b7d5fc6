"""The public code that the benchmarks run on: pinned commits, fetched and unpacked on demand."""

from __future__ import annotations

import io
import os
import subprocess
import tempfile
from pathlib import Path

import msgspec
from click import ClickException
from platformdirs import user_cache_path

CASES = Path(__file__).parent / "cases"
GPU_SUFFIXES = (".cu", ".cuh", ".hip")
_BUILD_FILES = (".yaml", "CMakeLists.txt", ".cmake")
SOURCE_SUFFIXES = (*GPU_SUFFIXES, ".cl", ".h", ".hpp", ".cpp", ".cc", ".inc", ".inl")


class Snapshot(msgspec.Struct, frozen=True):
    """Some folders of a GitHub repository at one commit."""

    repo: str
    commit: str
    roots: tuple[str, ...]
    python: bool = False  # with its .py files


def pinned_trees(listing: str = "trees") -> dict[str, Snapshot]:
    return msgspec.json.decode((CASES / f"{listing}.json").read_bytes(), type=dict[str, Snapshot])


def work_folder() -> Path:
    return Path(os.environ.get("KSCAN_BENCHMARK_DIR") or user_cache_path("kscan-benchmarks")).resolve()


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(["git", "-C", str(folder), *arguments], input=stdin, capture_output=True)
    if done.returncode:
        raise ClickException(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def sources(folder: Path, suffixes: tuple[str, ...] = SOURCE_SUFFIXES) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in suffixes and path.is_file())


def checkout(snapshot: Snapshot) -> Path:
    """The folder that holds the snapshot's sources. It appears whole or not at all."""
    name = "+".join([snapshot.repo, snapshot.commit[:12], *snapshot.roots, *["py"] * snapshot.python]).replace("/", "+")
    tree = work_folder() / "trees" / name
    if tree.is_dir():
        return tree
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        draft = Path(scratch, name)
        draft.mkdir()
        _unpack(_clone_with(snapshot), snapshot, draft)
        git(draft, "init", "-q")  # makes the folder kscan's project root
        if not tree.is_dir():
            draft.rename(tree)
    return tree


def _clone_with(snapshot: Snapshot) -> Path:
    """A clone that has the commit: the user's if it does, else one of ours, so that theirs is never changed."""
    name = snapshot.repo.replace("/", "+")
    ours = work_folder() / "clones" / name
    candidates = [ours]
    if clones := os.environ.get("KSCAN_CLONES"):
        candidates[:0] = [Path(clones, name, "repo"), Path(clones, name)]
    for clone in filter(Path.is_dir, candidates):
        probe = subprocess.run(["git", "-C", str(clone), "cat-file", "-e", snapshot.commit], capture_output=True)
        if probe.returncode == 0:
            return clone
    ours.mkdir(parents=True, exist_ok=True)
    git(ours, "init", "-q", "--bare")
    git(ours, "fetch", "-q", "--depth=1", f"https://github.com/{snapshot.repo}.git", snapshot.commit)
    return ours


def _unpack(clone: Path, snapshot: Snapshot, folder: Path) -> None:
    # `git archive` would refuse a clone that lacks its largest blobs, and obey export-ignore.
    listing = git(clone, "ls-tree", "--full-tree", "-rz", snapshot.commit, "--", *snapshot.roots)
    blobs = {}
    for row in os.fsdecode(listing).split("\0")[:-1]:
        mode, _, blob, path = row.replace("\t", " ", 1).split(" ", 3)
        if mode in ("100644", "100755") and path.endswith(
            (*SOURCE_SUFFIXES, *_BUILD_FILES, *[".py"] * snapshot.python)
        ):
            blobs[path] = blob
    contents = io.BytesIO(git(clone, "cat-file", "--batch", stdin="\n".join(blobs.values()).encode()))
    for path in blobs:
        size = contents.readline().split()[-1]
        if size.isdigit():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(contents.read(int(size)))
            contents.readline()
