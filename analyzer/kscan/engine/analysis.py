"""Analyse one file: have its language survey it, and ask the rules."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from kscan.cpp.frontend.variants import Store
from kscan.cpp.language import Cpp
from kscan.engine.report import FileReport, joined
from kscan.explain import describe, planning, sites
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.findings import CONFIDENCE_RANK, Confidence, Finding, Problem, Site
from kscan.judge.entries import Entry
from kscan.judge.file import FileFacts
from kscan.judge.ledger import Ledger
from kscan.judge.survey import Survey
from kscan.models import Models
from kscan.project.focus import Focus
from kscan.project.reads import Reads
from kscan.project.root import PYTHON_SUFFIX
from kscan.project.tree import Project
from kscan.rule import Rule

if TYPE_CHECKING:
    from kscan.python.language import Python


class Language(Protocol):
    @property
    def syntax(self) -> Syntax: ...

    def survey(self, path: str, reads: Reads) -> Survey: ...

    def complete(self, reads: Reads) -> None: ...


def _audit(
    survey: Survey, facts: FileFacts, faults: list[tuple[Finding, Fault]], syntax: Syntax
) -> tuple[Ledger, tuple[Site, ...]]:
    """Every finding is a site, also one that is about neither an operation nor a launch."""
    by_evidence = {id(fault.evidence): finding for finding, fault in faults if fault.evidence}
    findings = {id(entry): by_evidence.get(id(entry.evidence)) for entry in facts.entries}
    entries = list(facts.entries)
    listed = {finding.id for entry in entries if entry.own_finding and (finding := findings[id(entry)])}
    spans = [entry.site.node for entry in entries if entry.outcome == "fault"]
    for finding, fault in faults:
        node = fault.site.node
        if finding.id not in listed and not any(span.lo <= node.lo and node.hi <= span.hi for span in spans):
            entries.append(Entry(fault.site, "fault", set(finding.kernels)))
            findings[id(entries[-1])] = finding
    ledger = Ledger(survey, entries, facts.proofs)
    described = (sites.site(syntax, entry, findings.get(id(entry))) for entry in ledger.entries)
    return ledger, tuple(sorted(described, key=lambda site: (site.line, site.column, site.end_line, site.end_column)))


def _is_as_sure(fault: Fault, least: Confidence) -> bool:
    return CONFIDENCE_RANK[(fault.evidence or fault).confidence] >= CONFIDENCE_RANK[least]


class Analyzer:
    def __init__(self, project: Project, models: Models, rules: Sequence[Rule], store: Store | None = None) -> None:
        self.project = project
        self.models = models
        self.rules = rules
        self.cpp = Cpp(project, models, store)

    @cached_property
    def python(self) -> Python:
        from kscan.python.language import Python  # a scan of C++ does without it

        return Python(self.project, self.models)

    def language_of(self, path: str) -> Language:
        return self.python if path.endswith(PYTHON_SUFFIX) else self.cpp

    def _faults(
        self, facts: FileFacts, syntax: Syntax, low_fixes: bool, screening: Confidence | None = None
    ) -> Iterator[tuple[Finding, Fault]]:
        unit = facts.unit
        faults = [(rule.name, fault) for rule in self.rules for fault in rule.check(facts, syntax)]
        if screening is None:
            planning.widen([fault for _, fault in faults], syntax, also_low=low_fixes)
            if self.project.options.fix_with == "guard":
                planning.guard([fault for _, fault in faults], syntax, facts.survey)
        # The search for an example can lower a finding's confidence, but never raises it.
        found = [
            (describe.finding(rule, fault, _is_as_sure(fault, screening or "low")), fault) for rule, fault in faults
        ]
        found.sort(key=lambda pair: (pair[0].line, pair[0].column, pair[0].rule, pair[0].message))
        seen: Counter[str] = Counter()
        for finding, fault in found:
            text = "".join(unit.code[fault.site.node.lo : fault.site.node.hi].split())
            identity = "\0".join((finding.rule, self.project.relative(unit.path), finding.function, text))
            seen[identity] += 1
            digest = hashlib.sha256(f"{identity}\0{seen[identity]}".encode(errors="surrogateescape")).hexdigest()
            yield replace(finding, id=digest[:16]), fault

    def report(self, path: str, focus: Focus | None = None) -> FileReport:
        reads = Reads({path})
        if focus and focus.narrows(path):
            survey = self.cpp.survey(path, reads, focus)
            return replace(self._report(self.cpp, survey, reads, focus.screening), reads=None)
        language = self.language_of(path)
        report = self._report(language, language.survey(path, reads), reads)
        if path.endswith(PYTHON_SUFFIX) and (cuda := self.python.cuda_in(path)):
            embedded, unread = Cpp(cuda, self.models), Reads()
            report = joined(report, self._report(embedded, embedded.survey(path, unread), unread))
        return report

    def _report(
        self, language: Language, survey: Survey, reads: Reads, screening: Confidence | None = None
    ) -> FileReport:
        path = survey.unit.path
        facts = FileFacts(survey, self.project.options.gpu_memory)
        faults = list(self._faults(facts, language.syntax, self.project.options.low_fixes, screening))
        ledger, listed = _audit(survey, facts, faults, language.syntax)
        language.complete(reads)
        return FileReport(
            findings=tuple(finding for finding, _ in faults),
            sites=listed,
            kernels=tuple(ledger.kernels),
            other_kernels=ledger.other_kernels,
            ways_in=survey.ways_in,
            kernels_launched=sum(kernel.launched for kernel in survey.kernels),
            not_analyzed=tuple(
                Problem(path=path, reason=k.problem, line=survey.unit.source.position(k.lo)[0], function=k.name)
                for k in survey.kernels
                if k.problem
            ),
            warnings=tuple(survey.warnings),
            lacks_low_fixes=any(fault.advice for _, fault in faults),
            reads=reads,
        )

    def faults_by_id(self, path: str) -> dict[str, Fault]:
        language = self.language_of(path)
        facts = FileFacts(language.survey(path, Reads()), self.project.options.gpu_memory)
        return {finding.id: fault for finding, fault in self._faults(facts, language.syntax, low_fixes=True)}
