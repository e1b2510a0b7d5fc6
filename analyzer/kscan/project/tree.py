"""The files of one project: their words, their macros, and who includes whom."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from kscan import limits
from kscan.options import Options
from kscan.project.digest import NO_STAMP, Digest, digest, digest_of
from kscan.project.listing import source_files, walk
from kscan.project.nearness import nearest_first
from kscan.project.root import PYTHON_SUFFIX, SOURCE_SUFFIXES
from kscan.project.sparse import SparseFiles
from kscan.project.words import Words
from kscan.source import decode

Node = TypeVar("Node")
_MOST_CLOSURES = 2000
_WORD = re.compile(r"\b[^\W\d]\w*")

# By file name: its checksum, and the operator of each function. They are slow to parse, so the cache keeps them.
OperatorLists = dict[str, tuple[str, dict[str, str]]]


class Project:
    """Paths are absolute strings.

    `known` holds digests from an earlier run. `sibling` is the same tree as it is now, under another overlay.
    """

    def __init__(
        self,
        root: Path,
        options: Options,
        named: Iterable[str] = (),
        known: Mapping[str, Digest] | None = None,
        sibling: Project | None = None,
    ) -> None:
        self.root = root
        self.options = options
        self._overlay = {str(path): data for path, data in options.overlay.items()}
        self.operator_lists: OperatorLists = sibling.operator_lists if sibling else {}
        self._listed: list[str]
        self._sparse: SparseFiles
        self._listed, self._sparse = (sibling._listed, sibling._sparse) if sibling else source_files(root)
        paths = set(self._listed)
        for path in named:
            # What is named is read even if git ignores it. A folder's name ends with a separator.
            if not path.endswith(os.sep):
                paths.add(path)
            elif not any(other.startswith(path) for other in paths):
                paths.update(walk(Path(path)))
        unlisted = paths.difference(self._listed)
        paths.update(
            path for path in self._overlay if path.startswith(f"{root}{os.sep}") and path.endswith(SOURCE_SUFFIXES)
        )
        for folder in options.include_dirs:
            if not folder.resolve().is_relative_to(root):
                paths.update(walk(folder.resolve()))
        known = sibling.files if sibling else known or {}
        same = known.keys() - {*self._overlay, *sibling._overlay} if sibling else ()
        in_git = {path: summary for path, summary in self._sparse.digests(known).items() if path not in self._overlay}
        self.not_checked_out = in_git.keys()
        found = (
            (path, in_git.get(path) or (known[path] if path in same else self._digest(path, known.get(path))))
            for path in sorted(paths)
        )
        self._index({path: summary for path, summary in found if summary})
        self.unlisted = unlisted & self.files.keys()  # files that belong only because they were named

    def _index(self, files: dict[str, Digest]) -> None:
        self.files = files
        self.words = Words({path: found for path, found in self.files.items() if not path.endswith(PYTHON_SUFFIX)})
        self._includes: dict[str, list[str]] = {}
        self._resolved: dict[tuple[str, str], str | None] = {}
        self._closures: dict[str, dict[str, int]] = {}
        self._direct_includers: dict[str, list[str]] = {}

    def _digest(self, path: str, known: Digest | None) -> Digest | None:
        stamp = NO_STAMP
        try:
            if path in self._overlay:
                data = self._overlay[path]
                if data is None:
                    return None
                size = len(data)
            else:
                status = os.stat(path)
                size = status.st_size
                stamp = (size, status.st_mtime_ns, status.st_ctime_ns)
                if known and known.stamp == stamp:
                    return known
                if not os.path.isfile(path):
                    return Digest(stamp, "", problem="it is not a regular file")
            if size > limits.FILE_BYTES:
                return Digest(stamp, "", problem=f"it is larger than {limits.FILE_BYTES >> 20} MiB")
            fresh = digest_of(path, self.read(path), stamp)
        except OSError as error:
            deleted = isinstance(error, FileNotFoundError) and not os.path.islink(path)
            return None if deleted else Digest(NO_STAMP, "", problem=f"it cannot be read: {error.strerror}")
        if known and known.checksum == fresh.checksum:
            fresh.declares, fresh.word_filter = known.declares, known.word_filter
        return fresh

    def excerpt(self, path: str, data: bytes) -> Project:
        """A project of one file, which has these contents and is read as C++."""
        alone = Project.__new__(Project)
        alone.root, alone.options, alone._overlay = self.root, self.options, {path: data}
        alone._index({path: digest(data)})
        return alone

    def read(self, path: str) -> bytes:
        data = self._overlay.get(path)
        if data is not None:
            return data
        if path in self._sparse:
            return self._sparse.read(path)
        with open(path, "rb") as file:
            return file.read()

    def build_file(self, name: str) -> bytes:
        """A file that is named from the root and need not be source. One that is missing is empty."""
        path = self.root / name
        if str(path) in self._overlay:
            return self._overlay[str(path)] or b""
        return path.read_bytes() if path.is_file() else b""

    def build_files(self, folder: str, suffix: str) -> list[bytes]:
        top = self.root / folder
        paths = {*top.rglob(f"*{suffix}"), *(Path(path) for path in self._overlay if path.endswith(suffix))}
        return [self.build_file(str(path)) for path in paths if path.is_relative_to(top)]

    def text(self, path: str) -> str:
        return decode(self.read(path))

    def relative(self, path: str) -> str:
        return path.removeprefix(f"{self.root}{os.sep}").replace(os.sep, "/")

    def mentions(self, path: str, word: bytes) -> bool:
        return b" %b " % word in self.files[path].words

    def mentions_any(self, path: str, names: Iterable[str]) -> bool:
        return any(self.mentions(path, name.encode()) for name in names)

    def any_mentions(self, names: Iterable[str]) -> bool:
        needles = [b" %b " % name.encode() for name in names]
        return any(needle in summary.words for summary in self.files.values() for needle in needles)

    @cached_property
    def macro_files(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, summary in self.files.items():
            for name in summary.macros:
                found[name].append(path)
        return dict(found)

    @cached_property
    def gpu_folders(self) -> set[str]:
        return {os.path.dirname(path) for path in self.files if path.endswith((".cu", ".hip"))}

    @cached_property
    def _by_basename(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.files:
            found[path.rpartition(os.sep)[2]].append(path)
        return dict(found)

    def _resolve(self, folder: str, name: str) -> str | None:
        candidates = self._by_basename.get(_basename(name))
        if not candidates:
            return None
        for base in (folder, *map(os.path.realpath, self.options.include_dirs)):
            if (path := os.path.normpath(os.path.join(base, name))) in self.files:
                return path
        tail = os.sep + os.path.normpath(name).lstrip("." + os.sep)
        return next(nearest_first(folder + os.sep, [path for path in candidates if path.endswith(tail)]), None)

    def resolve(self, path: str, names: Iterable[str]) -> list[str]:
        """The files that these `#include`s mean in a file."""
        folder = path.rpartition(os.sep)[0]
        keys = [(folder, name) for name in names]
        for key in keys:
            if key not in self._resolved:
                self._resolved[key] = self._resolve(*key)
        return [found for key in keys if (found := self._resolved[key])]

    def includes(self, path: str) -> list[str]:
        if path not in self._includes:
            self._includes[path] = self.resolve(path, self.files[path].includes)
        return self._includes[path]

    def closure(self, path: str) -> dict[str, int]:
        """The file and all that it includes, each with its rank: nearest first."""
        if path not in self._closures:
            if len(self._closures) >= _MOST_CLOSURES:
                self._closures.clear()
            self._closures[path] = self.reach([path])
        return self._closures[path]

    def reach(self, paths: Iterable[str]) -> dict[str, int]:
        """The closure of several files."""
        return spread(paths, self.includes)

    def includers(self, path: str) -> list[str]:
        """The files that include this one, directly or not, nearest first."""
        return list(self.with_includers([path]))[1:]

    def with_includers(self, paths: Iterable[str]) -> dict[str, int]:
        return spread(paths, self._included_by)

    def _included_by(self, path: str) -> list[str]:
        if path not in self._direct_includers:
            self._direct_includers[path] = [other for other in self.naming(path) if path in self.includes(other)]
        return self._direct_includers[path]

    def naming(self, path: str) -> list[str]:
        """The files with an `#include` of this file's name, in whatever folder."""
        return self._naming.get(path.rpartition(os.sep)[2], [])

    @cached_property
    def _naming(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, summary in self.files.items():
            for name in set(map(_basename, summary.includes)):
                found[name].append(path)
        return dict(found)


def word_in_name(path: str) -> str:
    """One that every file holds which includes it."""
    return max(_WORD.findall(path.rpartition(os.sep)[2]), key=len, default="")


def _basename(included: str) -> str:
    return included.rpartition("/")[2]


def spread(starts: Iterable[Node], neighbours: Callable[[Node], list[Node]]) -> dict[Node, int]:
    """All that can be reached, ranked breadth first."""
    order = list(dict.fromkeys(starts))
    ranks = {node: rank for rank, node in enumerate(order)}
    for current in order:
        for other in neighbours(current):
            if other not in ranks:
                ranks[other] = len(order)
                order.append(other)
    return ranks
