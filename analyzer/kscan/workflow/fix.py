"""Work out, in memory, which fixes to write and what they achieve.

Widening a value can expose the next place that narrows it, so the edited code is scanned again and what is newly
reported is fixed in turn. A fix is withheld if its finding survives, if it only moves the fault, or if the build
refuses it. The files that it touched are then started again without it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from kscan.findings import CONFIDENCE_RANK, Confidence, Edit, Finding, Problem, Site
from kscan.workflow import edits
from kscan.workflow.compare import pair
from kscan.workflow.files import Overlay, absolute, read

_MOST_ROUNDS = 12
_MOST_RESTARTS = 4  # after that, a file with a failing fix keeps none
# An edit inside a faulty expression changes that finding's id and message, but not its line.
_KEYS = (
    lambda finding: (finding.path, finding.rule, finding.line, finding.message),
    lambda finding: (finding.path, finding.rule, finding.line),
    lambda finding: (finding.path, finding.id),
)
_DIRECTION = re.compile(r"(?i)forward|backward|fwd|bwd")
BuildErrors = Callable[[Mapping[Path, bytes]], Sequence[Problem]]


class Audit(NamedTuple):
    """Of one file."""

    findings: list[Finding]  # at every confidence, less the suppressed
    undecided: list[Site]


class Analyzer(Protocol):
    def audits(self, files: Set[Path], overlay: Overlay) -> Mapping[Path, Audit]:
        """One for each of the files."""

    def needless_casts(self, path: Path, original: bytes, overlay: Overlay) -> Sequence[Edit]:
        """Edits that take out what the fixes so far have added and do not need. They move no line."""

    def affected(self, before: Overlay, overlay: Overlay) -> list[Path]:
        """The files whose findings may differ now that those in `before` have changed."""


@dataclass(eq=False)
class _Job:
    """A finding that is to go, and what has been done about it."""

    finding: Finding
    asked: bool = True  # else it is hidden by its confidence, and goes with one that was reported
    touched: dict[Path, set[int]] = field(default_factory=lambda: defaultdict(set))  # the lines that it edited
    tried: set[tuple[str, int, str]] = field(default_factory=set)

    @property
    def files(self) -> set[Path]:
        return {_file(self.finding), *self.touched, *(absolute(edit.path) for edit in self.finding.fix)}


@dataclass(eq=False)
class _Seen:
    """A finding in the edited code. One that has no job is left alone."""

    finding: Finding
    job: _Job | None
    exposed: bool = False  # by the edits


class Fixer:
    def __init__(self, analyzer: Analyzer, min_confidence: Confidence, build_errors: BuildErrors | None = None) -> None:
        self._analyzer = analyzer
        self._shown = CONFIDENCE_RANK[min_confidence]
        # A hook that shows only high confidence must still not leave a medium finding behind.
        self._threshold = min(self._shown, CONFIDENCE_RANK["medium"])
        self._build_errors = build_errors
        self._first: dict[Path, Audit] = {}
        self._undecided: dict[Path, list[Site]] = {}
        self._seen: dict[Path, list[_Seen]] = {}
        self._stale: set[Path] = set()  # files that edits may have affected since they were scanned
        self._jobs: list[_Job] = []
        self.originals: dict[Path, bytes] = {}
        self.contents: dict[Path, bytes] = {}
        self.fixed: list[Finding] = []
        self.unproved: list[tuple[Finding, tuple[Site, ...]]] = []  # fixed, each with the undecided sites of its kernel
        self.incomplete: list[tuple[Finding, Finding]] = []  # edited, each with what still fails at its size
        self.exposed: list[Finding] = []  # faults that the edits uncover, which need a larger input
        self.withheld: list[tuple[Finding, str]] = []  # each with the reason

    def fix(self, findings: Sequence[Finding]) -> None:
        asked = sorted(findings, key=lambda finding: (finding.path, finding.line, finding.column))
        self._jobs = [_Job(finding) for finding in asked if finding.fix]
        self._scan_originals({_file(finding) for finding in asked if finding.fix})
        self._jobs += [_Job(finding, asked=False) for finding in self._companions()]
        self._start(set(self._first))
        for restart in range(_MOST_RESTARTS + len(self._jobs) + 1):
            self._apply_all()
            failed = self._failures() or self._broken_builds()
            if not failed:
                break
            self._withhold(failed, whole_files=restart >= _MOST_RESTARTS)
        self._conclude([finding for finding in asked if not finding.fix])

    def _companions(self) -> Iterable[Finding]:
        """Less certain faults in a kernel that is being fixed, and the same fault in its backward twin."""
        by_kernel, twins = defaultdict(list), set()
        for job in self._jobs:
            twins.add(_twin_key(job.finding))
            for kernel in job.finding.kernels:
                by_kernel[kernel].append(job.finding)
        for finding in (each for audit in self._first.values() for each in audit.findings):
            if finding.fix and CONFIDENCE_RANK[finding.confidence] < self._shown:
                others = (other for kernel in finding.kernels for other in by_kernel[kernel])
                is_twin = _DIRECTION.search(finding.function) and _twin_key(finding) in twins
                if is_twin or any(_fails_by(finding, other) for other in others):
                    yield finding

    def _scan_originals(self, files: Set[Path]) -> None:
        if missing := files - self._first.keys():
            self._first |= self._analyzer.audits(missing, {})

    def _start(self, files: Set[Path]) -> None:
        """Take up these files' findings as they were before any edit."""
        self._scan_originals(files)
        for path in files:
            jobs = {job.finding.id: job for job in self._jobs if _file(job.finding) == path}
            self._seen[path] = [_Seen(finding, jobs.get(finding.id)) for finding in self._first[path].findings]
            self._undecided[path] = self._first[path].undecided

    def _apply_all(self) -> None:
        """A file that is only affected by edits to others is scanned once they have settled, and none has failed."""
        for _ in range(_MOST_ROUNDS):
            due = {
                id(seen.finding): (seen.finding, seen.job)
                for seen in self._everything()
                if seen.job and seen.finding.fix and _remedy(seen.finding) not in seen.job.tried
            }
            applied, by_name = edits.compatible([finding for finding, _ in due.values()])
            for finding, job in (due[id(finding)] for finding in applied):
                job.tried.add(_remedy(finding))
                for edit in finding.fix:
                    job.touched[absolute(edit.path)].add(edit.line)
            if applied:
                by_file = {absolute(name): listed for name, listed in by_name.items()}
                self._edit(by_file)
                busy = {_file(finding) for finding, _ in due.values()}
                self._rescan(busy | (self._stale & by_file.keys()), by_file)
            elif self._stale and not self._failures():
                self._rescan(set(self._stale), {})
            else:
                return
        self._rescan(set(self._stale), {})

    def _edit(self, by_file: Mapping[Path, Set[Edit]]) -> None:
        before: Overlay = {}
        for path, file_edits in by_file.items():
            before[path] = data = read(path, {**self.contents}) or b""
            self.originals.setdefault(path, data)
            self.contents[path] = edits.apply(data, file_edits)
        overlay: Overlay = {**self.contents}
        affected = self._analyzer.affected(before, overlay)
        self._stale.update(affected)
        for path in sorted(self.contents.keys() & {*affected, *by_file}):
            needless = self._analyzer.needless_casts(path, self.originals[path], overlay)
            self.contents[path] = edits.apply(self.contents[path], needless)

    def _rescan(self, files: Set[Path], by_file: Mapping[Path, Set[Edit]]) -> None:
        """`by_file` holds the edits since these files were last scanned."""
        self._stale -= files
        scanned = self._analyzer.audits(files, {**self.contents})
        self._start({path for path, audit in scanned.items() if audit.findings} - self._seen.keys())
        for path, (found, undecided) in scanned.items():
            self._undecided[path] = undecided
            earlier = self._seen.get(path, [])
            moved = [replace(s.finding, line=edits.moved_line(s.finding.line, by_file.get(path, ()))) for s in earlier]
            by_identity = dict(zip(map(id, moved), earlier, strict=True))
            partners = (by_identity.get(id(partner)) for partner in pair(found, moved, _KEYS))
            self._seen[path] = list(map(self._carried_over, found, partners))

    def _carried_over(self, finding: Finding, earlier: _Seen | None) -> _Seen:
        rank = CONFIDENCE_RANK[finding.confidence]
        if earlier and (earlier.job or rank <= CONFIDENCE_RANK[earlier.finding.confidence]):
            return _Seen(finding, earlier.job, earlier.exposed)
        job = self._nearest_job(_file(finding), finding.line, _scopes(finding)) if rank >= self._threshold else None
        return _Seen(finding, job, exposed=job is not None)

    def _nearest_job(self, path: Path, line: int, scopes: Set[str] = frozenset()) -> _Job | None:
        """The one most likely to have caused something here."""

        def distance(job: _Job) -> tuple[bool, float]:
            lines = job.touched.get(path, ())
            return scopes.isdisjoint(_scopes(job.finding)), min((abs(n - line) for n in lines), default=float("inf"))

        return min((job for job in self._jobs if job.touched), key=distance, default=None)

    def _everything(self) -> list[_Seen]:
        return [seen for path in sorted(self._seen) for seen in self._seen[path]]

    def _failures(self) -> dict[_Job, str]:
        failed: dict[_Job, str] = {}
        for seen in (seen for path in sorted(self._seen.keys() - self._stale) for seen in self._seen[path]):
            if seen.job and (seen.finding.fix or not seen.exposed or _fails_by(seen.finding, seen.job.finding)):
                failed.setdefault(seen.job, f"the edit would leave this: {seen.finding.message}")
        return failed

    def _broken_builds(self) -> dict[_Job, str]:
        errors = self._build_errors(self.contents) if self._build_errors and self.contents else ()
        blamed = ((self._nearest_job(absolute(error.path), error.line), error) for error in errors)
        return {job: f"{error.path} would no longer build: {error.reason}" for job, error in blamed if job}

    def _withhold(self, failed: Mapping[_Job, str], *, whole_files: bool) -> None:
        """Undo every file that shares a fix with theirs, so that no fix is left in half."""
        files = {path for job in failed for path in job.files}
        while not all(job.files <= files for job in self._jobs if job.files & files):
            files.update(*(job.files for job in self._jobs if job.files & files))
        restarted = [job for job in self._jobs if job.files & files]
        dropped = restarted if whole_files else list(failed)
        self.withheld += [
            (job.finding, failed.get(job, "another fix in its file fails")) for job in dropped if job.asked
        ]
        self._jobs = [job for job in self._jobs if job not in dropped]
        for job in restarted:
            job.touched.clear()
            job.tried.clear()
        for path, listed in self._seen.items():
            self._seen[path] = [seen for seen in listed if seen.job not in restarted]
        undone: Overlay = {path: self.contents.pop(path) for path in files & self.contents.keys()}
        self._stale.update(set(self._analyzer.affected(undone, {**self.contents})) - files)
        self._start(files)

    def _conclude(self, unfixable: Sequence[Finding]) -> None:
        left = self._everything()
        self.exposed = [seen.finding for seen in left if seen.exposed]
        by_kernel = defaultdict(list)
        for seen in left:
            for kernel in seen.finding.kernels:
                by_kernel[kernel].append(seen.finding)
        present = {(seen.finding.rule, seen.finding.path, seen.finding.function) for seen in left}
        # Another fix can cure a finding that has none of its own.
        gone = [f for f in unfixable if _file(f) in self._seen and (f.rule, f.path, f.function) not in present]
        self.withheld += [(f, f.withheld) for f in unfixable if f.withheld and f not in gone]
        for finding in (*(job.finding for job in self._jobs if job.asked), *gone):
            others = (other for kernel in finding.kernels for other in by_kernel[kernel])
            if other := next((other for other in others if _fails_by(other, finding)), None):
                self.incomplete.append((finding, other))
            else:
                self.fixed.append(finding)
        open_sites = defaultdict(list)
        for path, sites in sorted(self._undecided.items()):
            for site in sites:
                for scope in {(path, site.function), site.function, *site.kernels}:
                    open_sites[scope].append(site)
        for finding in self.fixed:
            scopes = ((_file(finding), finding.function), *finding.kernels)
            if left_open := tuple(dict.fromkeys(site for scope in scopes for site in open_sites[scope])):
                self.unproved.append((finding, left_open))


def _fails_by(other: Finding, example: Finding) -> bool:
    """Whether one finding needs no larger an input than another's example."""
    needs, has = other.smallest or other.witness, example.smallest or example.witness
    if needs is None or has is None:
        return needs is has
    if not other.type or other.confidence == "low":  # one extreme extent will do, in however little memory
        return all(has.values.get(name, 2) >= size for name, size in needs.values.items())
    return needs.bytes <= has.bytes * 1.01


def _file(finding: Finding) -> Path:
    return absolute(finding.path)


def _scopes(finding: Finding) -> set[str]:
    return {finding.function, *finding.kernels}


def _twin_key(finding: Finding) -> tuple[str, str, str]:
    return finding.rule, finding.message, _DIRECTION.sub("", finding.function)


def _remedy(finding: Finding) -> tuple[str, int, str]:
    """To be offered the same edits for the same line again is to learn that they did not work."""
    return finding.message, finding.line, "".join(edit.text for edit in finding.fix)
