"""Keep digests and reports between runs, in the user's cache folder.

One file for each project and set of options holds a digest of every source file, and the reports
that were made from exactly those contents. It is MessagePack behind a checksum, so it cannot run
code, and it is replaced atomically, so parallel runs and a full or read-only disk cost time alone.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from kscan.engine.report import FileReport
from kscan.options import Options
from kscan.project.digest import Digest
from kscan.project.tree import Project
from kscan.version import __version__

MOST_BYTES = 512 * 2**20
_EARLIER_STATES = 8


class Snapshot(Struct):
    digests: dict[str, Digest] = {}
    reports: dict[str, msgspec.Raw] = {}
    reads: dict[str, tuple[str, str]] = {}  # of each report: its files and its names, each joined by NULs
    traits: tuple[int, ...] = ()  # of the whole project, such as being built for ROCm
    # Reports that a change displaced, by the state of the tree that they are for. --diff and --staged go back to one.
    earlier: dict[str, dict[str, msgspec.Raw]] = {}

    def state(self) -> str:
        contents = [(path, digest.checksum) for path, digest in self.digests.items()]
        return hashlib.sha256(ascii((self.traits, contents)).encode()).hexdigest()


def folder() -> Path:
    return Path(os.environ.get("KSCAN_CACHE_DIR") or platformdirs.user_cache_dir("kscan"))


@cache
def _code_stamp() -> list[tuple[str, int, int]]:
    """Tells apart two states of an editable install, which share a version number."""
    package = Path(__file__).parents[1]
    rules = [path for path in (package.parent / "kscan_rules", package.parents[1] / "rules") if path.is_dir()]
    files = (os.path.join(top, name) for base in (package, *rules) for top, _, names in os.walk(base) for name in names)
    return sorted(
        (path, (s := os.stat(path)).st_size, s.st_mtime_ns) for path in files if path.endswith((".py", ".toml"))
    )


class Cache:
    def __init__(self, root: Path, options: Options) -> None:
        settings = replace(options, overlay={}, jobs=None, exclude=())
        key = hashlib.sha256(repr((__version__, _code_stamp(), root, settings)).encode(errors="replace")).hexdigest()
        self.path = folder() / f"{key[:32]}.msgpack"
        # What clang answers depends on headers outside the tree.
        self.enabled = options.cache and not (options.clang or options.build_dir)
        self.stored = self._load() if self.enabled else Snapshot()
        self.current = Snapshot()
        self._revisited: dict[str, msgspec.Raw] = {}

    def _load(self) -> Snapshot:
        with suppress(OSError, msgspec.MsgspecError):
            data = memoryview(self.path.read_bytes())
            if zlib.crc32(data[4:]).to_bytes(4, "big") == data[:4]:
                return msgspec.msgpack.decode(data[4:], type=Snapshot)
        return Snapshot()

    def refresh(self, project: Project, traits: tuple[int, ...]) -> None:
        old = self.stored
        self.current = Snapshot(project.files, traits=traits)
        self._carry_over(project)
        earlier = dict(old.earlier)
        if displaced := {path: raw for path, raw in old.reports.items() if path not in self.current.reports}:
            state = old.state()
            earlier[state] = earlier.pop(state, {}) | displaced
        self.current.earlier = dict(list(earlier.items())[-_EARLIER_STATES:])
        self._revisited = earlier.get(self.current.state(), {}) if earlier else {}

    def _carry_over(self, project: Project) -> None:
        """Keep the reports that no change to the project can have altered."""
        old, new = self.stored, project.files
        if old.digests.keys() != new.keys() or old.traits != self.current.traits:
            return
        changed = [path for path, digest in new.items() if digest.checksum != old.digests[path].checksum]
        if any(new[path].macros != old.digests[path].macros and not path.endswith((".cu", ".cpp")) for path in changed):
            return
        touched = {reader for path in changed for reader in (path, *project.includers(path))}
        words = {
            word.decode()
            for path in changed
            for digest in (new[path], old.digests[path])
            for word in digest.words.split()
        }
        for path, (files, names) in old.reads.items():
            if not changed or (touched.isdisjoint(files.split("\0")) and words.isdisjoint(names.split("\0"))):
                self.current.reports[path], self.current.reads[path] = old.reports[path], old.reads[path]

    def get(self, path: str) -> FileReport | None:
        raw = self.current.reports.get(path) or self._revisited.get(path)
        return msgspec.msgpack.decode(raw, type=FileReport) if raw else None

    def put(self, path: str, report: FileReport) -> None:
        with suppress(UnicodeEncodeError, OverflowError):  # a path that is not UTF-8, or a number past 64 bits
            if self.enabled and not report.skipped:
                self.current.reports[path] = msgspec.Raw(
                    msgspec.msgpack.encode(replace(report, files_read=(), names_read=()))
                )
                self.current.reads[path] = "\0".join(report.files_read), "\0".join(report.names_read)

    def save(self) -> None:
        if not self.enabled:
            return
        with suppress(OSError, UnicodeEncodeError):
            data = msgspec.msgpack.encode(self.current)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self.path.parent, suffix=".part", delete=False) as file:
                file.write(zlib.crc32(data).to_bytes(4, "big") + data)
            os.replace(file.name, self.path)
            self._trim()

    def _trim(self) -> None:
        entries = [entry for entry in os.scandir(self.path.parent) if entry.name.endswith((".msgpack", ".part"))]
        total = 0
        for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
            total += entry.stat().st_size
            if total > MOST_BYTES:
                os.unlink(entry.path)
