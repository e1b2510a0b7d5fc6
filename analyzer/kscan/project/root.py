"""Where a project starts, and which of its files are source."""

from __future__ import annotations

from pathlib import Path

GPU_SUFFIXES = (".cu", ".cuh", ".hip", ".cl")
UNIT_SUFFIXES = (".cu", ".hip", ".cl", ".cpp", ".cc", ".cxx", ".c")  # compiled, not included
SOURCE_SUFFIXES = (*UNIT_SUFFIXES, ".cuh", ".h", ".hpp", ".hh", ".hxx", ".inc", ".inl")


def find_root(path: Path) -> Path:
    """The enclosing git checkout, else the nearest folder with a kscan.toml, else the folder given."""
    path = path.resolve()
    folder = path if path.is_dir() else path.parent
    for mark in (".git", "kscan.toml"):
        for candidate in (folder, *folder.parents):
            if (candidate / mark).exists():
                return candidate
    return folder
