"""Analyse one file: evaluate it for each target, and ask the rules."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from kscan.cpp.evaluate import entries
from kscan.cpp.explain.syntax import CppSyntax
from kscan.cpp.frontend.variants import Store
from kscan.cpp.index.callers import functions_of
from kscan.cpp.index.lookup import Index, Platform
from kscan.cpp.index.units import Unit
from kscan.cpp.machine.task import Task
from kscan.engine.report import FileReport
from kscan.errors import KscanError, LimitExceeded
from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.findings import Finding, Problem
from kscan.judge.file import FileFacts
from kscan.models import Models
from kscan.project.reads import Reads
from kscan.project.tree import Project
from kscan.rule import Rule
from kscan.symbolic import integers, types
from kscan.symbolic.observations import Observations
from kscan.symbolic.types import Type

_FEWEST_HIP_INCLUDES = 5
_KERNEL_HEAD = re.compile(r"\b(?:__global__|__kernel)\b[^;{]*(?:\{|$)")
_NAME_BEFORE_PARAMETERS = re.compile(r"\b(?!__)(\w+)\s*\(")


class _Kernels:
    """By the offset of the definition, so that two targets count one kernel."""

    def __init__(self) -> None:
        self.analysed: set[tuple[int, str]] = set()
        self.launched: set[tuple[int, str]] = set()
        self.failed: dict[tuple[int, str], Problem] = {}

    def count(self, task: Task) -> None:
        unit = task.unit
        by_chunk = defaultdict(list)
        for definition in task.graph.callers:
            by_chunk[definition.chunk].append(definition)
        for chunk in unit.chunks:
            written = _KERNEL_HEAD.search(unit.preprocessed.text, chunk.start, chunk.stop)
            definitions = by_chunk[chunk]
            kernels = [f for item in definitions for f in functions_of(item.node) if f.kind == "kernel"]
            for kernel in kernels:
                key = (kernel.lo, kernel.name)
                if kernel in task.launched:
                    self.launched.add(key)
                if kernel.garbled:
                    self.fail(unit, key, "part of it could not be parsed")
                elif kernel in task.finished:
                    self.analysed.add(key)
                elif (unit.path, kernel.lo) not in task.settled:
                    self.fail(unit, key, "it is too long to evaluate")
            if written and not kernels:
                name = _NAME_BEFORE_PARAMETERS.search(written[0])
                self.fail(unit, (written.start(), name[1] if name else ""), "it could not be parsed")

    def fail(self, unit: Unit, key: tuple[int, str], reason: str) -> None:
        self.failed[key] = Problem(path=unit.path, reason=reason, line=unit.source.position(key[0])[0], function=key[1])


class Analyzer:
    def __init__(self, project: Project, models: Models, rules: Sequence[Rule], store: Store | None = None) -> None:
        self.project = project
        self.models = models
        self.rules = rules
        self.start_afresh(store or Store())

    def start_afresh(self, store: Store) -> None:
        """Let go of every file that was read or lowered into another store. Nothing is lost but time."""
        self.store = store
        self.indexes: dict[Platform, Index] = {
            name: Index(self.project, self.models, name, self.store) for name in ("cuda", "rocm")
        }

    @cached_property
    def builds_for_rocm(self) -> bool:
        target = self.project.options.target
        if target is not None:
            return target != "cuda"
        signs = self.models.tables.names["rocm_words"]
        return any(path.endswith(".hip") for path in self.project.files) or self.project.any_mentions(signs)

    @cached_property
    def only_rocm(self) -> bool:
        """A tree that names HIP's headers far more often than CUDA's is written for HIP."""
        if self.project.options.target is not None:
            return self.project.options.target == "rocm"
        included = [name for file in self.project.files.values() for name in file.includes]
        hip = sum("hip/" in name for name in included)
        return hip >= _FEWEST_HIP_INCLUDES and hip > 4 * sum("cuda" in name for name in included)

    @property
    def traits(self) -> tuple[int, ...]:
        """What all findings depend on, besides source files."""
        lists = (self.project.root / name for name in self.models.tables.names["operator_lists"])
        return (
            int(self.builds_for_rocm),
            int(self.only_rocm),
            int(self.indexes["cuda"].built_on_torch),
            *(zlib.crc32(path.read_bytes()) for path in lists if path.is_file()),
        )

    def platforms(self, path: str) -> list[Platform]:
        if path.endswith(".hip") or self.only_rocm:
            return ["rocm"]
        return ["cuda", "rocm"] if self.builds_for_rocm else ["cuda"]

    def _evaluate(self, path: str, known_types: dict[str, Type], kernels: _Kernels) -> list[Observations]:
        platforms = self.platforms(path)
        runs: list[Observations] = []
        settled: set[tuple[str, int]] = set()  # functions that the next target would evaluate to the same result
        for platform in platforms:
            unit = self.indexes[platform].unit(path)
            if not unit.preprocessed.text and unit.problem:
                raise LimitExceeded(unit.problem)
            task = entries.new_task(unit, known_types)
            task.settled, again = settled, set()
            for run in entries.evaluate_file(task):
                run.seen.platforms = (platform,) if run.varies or platform != platforms[0] else tuple(platforms)
                again |= {run.place} if run.again else set()
                runs.append(run.seen)
            kernels.count(task)
            if not again and not unit.preprocessed.target_ranges:
                break
            done = task.launched | {function for function in task.visited if function.kind != "kernel"}
            settled = {
                (definition.unit.path, function.lo)
                for function, definition in task.relevant.items()
                if function in done or definition.unit is not unit
            } - again
        return runs

    def _clang_types(self, path: str, runs: list[Observations]) -> dict[str, Type]:
        from kscan.cpp.clang import resolve_types

        names = {name for seen in runs for name in seen.unresolved_types}
        if not names:
            return {}
        options, compiled = self.project.options, (".cu", ".hip")
        # With a build, its commands say which source compiles a header.
        includers = [] if options.build_dir or path.endswith(compiled) else self.project.includers(path)
        source = next((Path(other) for other in includers if other.endswith(compiled)), None)
        answers = resolve_types(Path(path), sorted(names), options, source)
        resolved = {
            name: integers.from_keywords(spelling) or types.REALS.get(spelling) for name, spelling in answers.items()
        }
        return {name: type_ for name, type_ in resolved.items() if type_}

    def faults(self, path: str, kernels: _Kernels, warnings: list[Problem]) -> Iterator[tuple[Finding, Fault]]:
        options = self.project.options
        runs = self._evaluate(path, {}, kernels)
        if options.clang or options.build_dir:
            try:
                known = self._clang_types(path, runs)
                runs = self._evaluate(path, known, kernels) if known else runs
            except KscanError as error:
                warnings.append(Problem(path=path, reason=str(error)))
        unit = self.indexes[self.platforms(path)[0]].unit(path)
        facts = FileFacts(unit, runs, options.gpu_memory)
        found = [
            (describe.finding(rule.name, fault), fault)
            for rule in self.rules
            for fault in rule.check(facts, CppSyntax())
        ]
        found.sort(key=lambda pair: (pair[0].line, pair[0].column, pair[0].rule, pair[0].message))
        seen: Counter[str] = Counter()
        for finding, fault in found:
            text = unit.preprocessed.text[fault.site.node.lo : fault.site.node.hi]
            identity = "\0".join((finding.rule, self.project.relative(path), finding.function, "".join(text.split())))
            seen[identity] += 1
            digest = hashlib.sha256(f"{identity}\0{seen[identity]}".encode(errors="surrogateescape")).hexdigest()
            yield replace(finding, id=digest[:16]), fault

    def report(self, path: str) -> FileReport:
        reads = Reads({path})
        for index in self.indexes.values():
            index.reads = reads
        kernels, warnings = _Kernels(), list[Problem]()
        findings = tuple(finding for finding, _ in self.faults(path, kernels, warnings))
        reached = self.project.reach(reads.files)
        for index in self.indexes.values():
            index.note_macros(reached)
        failed = tuple(problem for key, problem in sorted(kernels.failed.items()) if key not in kernels.analysed)
        return FileReport(
            findings=findings,
            kernels=len(kernels.analysed) + len(failed),
            kernels_launched=len(kernels.launched),
            not_analyzed=failed,
            warnings=tuple(warnings),
            reads=reads,
        )

    def faults_by_id(self, path: str) -> dict[str, Fault]:
        return {finding.id: fault for finding, fault in self.faults(path, _Kernels(), [])}
