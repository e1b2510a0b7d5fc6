"""Analyse one file: have its language survey it, and ask the rules."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from kscan.cpp.frontend.variants import Store
from kscan.cpp.language import Cpp
from kscan.engine.report import FileReport
from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.findings import Finding, Problem
from kscan.judge.file import FileFacts
from kscan.judge.survey import Survey
from kscan.models import Models
from kscan.project.reads import Reads
from kscan.project.tree import Project
from kscan.rule import Rule


class Language(Protocol):
    @property
    def syntax(self) -> Syntax: ...

    def survey(self, path: str, reads: Reads) -> Survey: ...

    def complete(self, reads: Reads) -> None: ...


class Analyzer:
    def __init__(self, project: Project, models: Models, rules: Sequence[Rule], store: Store | None = None) -> None:
        self.project = project
        self.models = models
        self.rules = rules
        self.cpp = Cpp(project, models, store)

    def language_of(self, path: str) -> Language:
        return self.cpp

    def _faults(self, survey: Survey, syntax: Syntax) -> Iterator[tuple[Finding, Fault]]:
        unit = survey.unit
        facts = FileFacts(unit, survey.runs, self.project.options.gpu_memory)
        found = [
            (describe.finding(rule.name, fault), fault) for rule in self.rules for fault in rule.check(facts, syntax)
        ]
        found.sort(key=lambda pair: (pair[0].line, pair[0].column, pair[0].rule, pair[0].message))
        seen: Counter[str] = Counter()
        for finding, fault in found:
            text = "".join(unit.code[fault.site.node.lo : fault.site.node.hi].split())
            identity = "\0".join((finding.rule, self.project.relative(unit.path), finding.function, text))
            seen[identity] += 1
            digest = hashlib.sha256(f"{identity}\0{seen[identity]}".encode(errors="surrogateescape")).hexdigest()
            yield replace(finding, id=digest[:16]), fault

    def report(self, path: str) -> FileReport:
        language, reads = self.language_of(path), Reads({path})
        survey = language.survey(path, reads)
        findings = tuple(finding for finding, _ in self._faults(survey, language.syntax))
        language.complete(reads)
        return FileReport(
            findings=findings,
            kernels=len(survey.kernels),
            kernels_launched=sum(kernel.launched for kernel in survey.kernels),
            not_analyzed=tuple(
                Problem(path=path, reason=k.problem, line=survey.unit.source.position(k.lo)[0], function=k.name)
                for k in survey.kernels
                if k.problem
            ),
            warnings=tuple(survey.warnings),
            reads=reads,
        )

    def faults_by_id(self, path: str) -> dict[str, Fault]:
        language = self.language_of(path)
        return {finding.id: fault for finding, fault in self._faults(language.survey(path, Reads()), language.syntax)}
