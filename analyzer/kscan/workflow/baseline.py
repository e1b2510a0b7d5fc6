"""A file of accepted findings. It holds no line numbers, and its paths start at its own folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.findings import Finding
from kscan.project.root import relative
from kscan.source import decode
from kscan.workflow.compare import BASELINE_KEYS, pair
from kscan.workflow.files import Reader, absolute, on_disk, replace_files
from kscan.workflow.lineage import Lineage

VERSION = 1


class Entry(msgspec.Struct, frozen=True, order=True):
    path: str
    function: str
    rule: str
    message: str
    id: str


class _Header(msgspec.Struct):
    version: int


class _Baseline(_Header):
    accepted: list[Entry]


def load(path: Path, read: Reader = on_disk) -> list[Entry]:
    data = read(absolute(path))
    if data is None:
        raise KscanError(f"{path}: there is no such baseline; write it with `kscan --write-baseline {path}`")
    text = decode(data).encode(errors="replace")
    try:
        if (version := msgspec.json.decode(text, type=_Header).version) > VERSION:
            raise KscanError(f"{path}: this is version {version} of the format, and kscan reads {VERSION}; upgrade it")
        return msgspec.json.decode(text, type=_Baseline).accepted
    except msgspec.DecodeError as error:
        raise KscanError(f"{path}: not a kscan baseline ({error})") from error


def unknown(findings: Sequence[Finding], entries: Sequence[Entry], path: Path, read: Reader) -> list[Finding]:
    """The findings that the baseline at `path` does not hold. `read` gives the tree that they were found in."""
    folder = absolute(path).parent
    placed = [replace(finding, path=entry.path, message=entry.message) for finding, entry in _entries(findings, folder)]
    partners = pair(placed, entries, BASELINE_KEYS, Lineage(folder, read).continues)
    return [finding for finding, partner in zip(findings, partners, strict=True) if partner is None]


def load_for_update(path: Path) -> list[Entry]:
    """This also keeps `--write-baseline kernel.cu`, with the baseline's name forgotten, from destroying a file."""
    try:
        return load(path) if path.is_file() and path.stat().st_size else []
    except KscanError as error:
        raise KscanError(f"{error}. It was left alone: name another file, or delete this one first") from error


def write(
    path: Path, findings: Sequence[Finding], earlier: Sequence[Entry], is_rescanned: Callable[[Path, str], bool]
) -> int:
    """Record the findings, keep the entries for files and rules that were not scanned, and return the total."""
    folder = absolute(path).parent
    kept = [e for e in earlier if (folder / e.path).exists() and not is_rescanned(absolute(folder / e.path), e.rule)]
    entries = sorted([*kept, *(entry for _, entry in _entries(findings, folder))])
    # One entry to a line, so that reviews and merges see one change for each finding.
    rows = b",".join(b"\n    " + msgspec.json.format(msgspec.json.encode(entry), indent=0) for entry in entries)
    replace_files({path: b'{\n  "version": %d,\n  "accepted": [%s\n  ]\n}\n' % (VERSION, rows)})
    return len(entries)


def _entries(findings: Sequence[Finding], folder: Path) -> list[tuple[Finding, Entry]]:
    def entry(finding: Finding) -> Entry:
        path = relative(absolute(finding.path), folder)
        fields = (path, finding.function, finding.rule, " ".join(finding.message.split()), finding.id)
        return Entry(*(field.encode(errors="replace").decode() for field in fields))

    return [(finding, entry(finding)) for finding in findings]
