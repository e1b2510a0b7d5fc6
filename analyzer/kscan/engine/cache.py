"""Keep digests and reports between runs.

One snapshot for each project and set of options holds a digest of every source file, the reports that hold for exactly
those contents, and the text of the files that they read, to compare with what those files become.
"""

from __future__ import annotations

import hashlib
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from kscan.engine import store
from kscan.engine.analysis import Analyzer
from kscan.engine.report import FileReport
from kscan.engine.staleness import Changes
from kscan.findings import Site
from kscan.options import Options
from kscan.project.digest import Digest, checksum
from kscan.project.reads import Reads
from kscan.project.tree import OperatorLists

_EARLIER_STATES = 8
_DIGESTS_WORTH_SAVING = 32  # fewer are made again sooner than the snapshot is written
_SPARE_COMPARISONS = 20  # beyond one for each file to scan, so that a hook does not pay for a large pull


class _Entry(Struct, array_like=True):
    """Compressed JSON. MessagePack has no room for a witness's largest numbers."""

    report: bytes
    reads: bytes
    sites: bytes  # apart, since only an audit needs them


class Snapshot(Struct):
    digests: dict[str, Digest] = {}
    traits: tuple[int, ...] = ()  # of the whole project, such as being built for ROCm
    operator_lists: OperatorLists = {}
    entries: dict[str, _Entry] = {}
    texts: dict[str, bytes] = {}  # compressed
    # Entries that a change displaced, by the state of the tree that they are for. --diff and --staged go back to one.
    earlier: dict[str, dict[str, _Entry]] = {}

    def text(self, path: str) -> bytes | None:
        return zlib.decompress(self.texts[path]) if path in self.texts else None

    def state(self) -> str:
        contents = "\0".join([f"{path}\0{d.checksum}{d.problem}" for path, d in self.digests.items()])
        return hashlib.sha256(f"{self.traits}{contents}".encode(errors="surrogateescape")).hexdigest()


def _packed(value: object) -> bytes:
    return zlib.compress(json.encode(value), 1)


def _reads(entry: _Entry) -> Reads:
    return json.decode(zlib.decompress(entry.reads), type=Reads)


def _report(entry: _Entry, with_sites: bool) -> FileReport:
    report = json.decode(zlib.decompress(entry.report), type=FileReport)
    if with_sites:
        report.sites = json.decode(zlib.decompress(entry.sites), type=tuple[Site, ...])
    return report


def _progress(digests: dict[str, Digest]) -> set[object]:
    """How much is known of each file. A digest is filled in as it is used."""
    return {(d.checksum, d.stamp, len(d.declares), bool(d.word_filter)) for d in digests.values()}


class Cache:
    def __init__(self, root: Path, options: Options) -> None:
        key = replace(options, overlay={}, jobs=None, exclude=(), audit=False, low_fixes=True)
        self._path = store.path_for((root, key))
        # What clang answers depends on headers outside the tree.
        self._enabled = options.cache and not (options.clang or options.build_dir)
        self.snapshot = (store.load(self._path, Snapshot) if self._enabled else None) or Snapshot()
        self._read: set[str] = set()  # files whose text the snapshot may lack
        self._saved = _progress(self.snapshot.digests)
        self._saved_operators = dict(self.snapshot.operator_lists)
        self._unsaved = False  # a report was added, or checked against a change

    def refresh(self, analyzer: Analyzer, targets: int) -> None:
        """Move to the analyzer's project, and keep the reports that no change can have altered."""
        if self.snapshot.digests is analyzer.project.files:
            return
        old, new = self.snapshot, Snapshot(analyzer.project.files, analyzer.cpp.traits)
        self.snapshot = new
        if not old.digests:
            return
        changes = Changes(analyzer, old.digests, old.text, _SPARE_COMPARISONS + targets)
        new.texts = {path: text for path, text in old.texts.items() if path not in changes.files}
        self._unsaved |= bool(old.entries and changes.files) and not analyzer.project.options.overlay
        if not changes.files and old.traits == new.traits:
            new.entries, new.earlier = old.entries, old.earlier
            return
        self._read |= old.texts.keys() & changes.files.keys()
        displaced = {}
        for path, entry in old.entries.items():
            report = partial(_report, entry, with_sites=True)
            if old.traits != new.traits or changes.alter(path, _reads(entry), report):
                displaced[path] = entry
            else:
                new.entries[path] = entry
        earlier = dict(old.earlier)
        for path, entry in earlier.pop(new.state(), {}).items():
            new.entries[path] = entry
            self._read |= _reads(entry).files
        if displaced:
            earlier[old.state()] = displaced
        new.earlier = dict(list(earlier.items())[-_EARLIER_STATES:])

    def get(self, path: str, options: Options) -> FileReport | None:
        entry = self.snapshot.entries.get(path)
        report = _report(entry, options.audit) if entry else None
        return None if report and report.lacks_low_fixes and options.low_fixes else report

    def put(self, path: str, report: FileReport) -> None:
        with suppress(UnicodeEncodeError):  # a path that is not UTF-8
            if self._enabled and report.reads:
                parts = replace(report, reads=None, sites=()), report.reads, report.sites
                self.snapshot.entries[path] = _Entry(*map(_packed, parts))
                self._read |= report.reads.files
                self._unsaved = True

    def save(self, analyzer: Analyzer) -> None:
        project = analyzer.project
        if not self._enabled:
            return
        progress, has_parsed_a_list = _progress(project.files), project.operator_lists != self._saved_operators
        if not (self._unsaved or has_parsed_a_list or len(progress - self._saved) >= _DIGESTS_WORTH_SAVING):
            return
        self.refresh(analyzer, 0)
        texts = self.snapshot.texts
        for path in project.reach(self._read & project.files.keys()).keys() - texts.keys():
            with suppress(OSError):
                summary = project.files[path]
                if not summary.problem and checksum(data := project.read(path)) == summary.checksum:
                    texts[path] = zlib.compress(data, 1)
        self._read, self._saved, self._unsaved = set(), progress, False
        self.snapshot.operator_lists = self._saved_operators = dict(project.operator_lists)
        store.save(self._path, self.snapshot)
