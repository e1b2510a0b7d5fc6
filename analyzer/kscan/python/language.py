"""Python as the engine sees it."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from kscan.errors import LimitExceeded
from kscan.explain.syntax import Widening
from kscan.findings import Edit
from kscan.judge.survey import Kernel, Survey
from kscan.models import Models
from kscan.project.reads import Reads
from kscan.project.tree import Project
from kscan.python import coverage, edits, tidying
from kscan.python.entries import Plan
from kscan.python.machine.machine import Task
from kscan.python.source.embedded import Embedded
from kscan.python.source.index import Index
from kscan.python.source.module import Module, Node, dotted
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard, Observations


class PythonSyntax:
    def spell(self, site: Location) -> str:
        module, node = edits.opened(site)
        return node.arg if isinstance(node, ast.arg) else " ".join(module.written(node).split())

    def is_forwarded(self, site: Location) -> bool:
        _, node = edits.opened(site)
        return isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)

    def launch_head(self, site: Location) -> Location:
        if not isinstance(site.node, Node):
            return site
        module, node = edits.opened(site)
        if isinstance(node, ast.Call) and (isinstance(node.func, ast.Subscript) or dotted(node).endswith(".run")):
            return Location(module, module.node(node.func), site.function)
        return site

    def definition_of(self, site: Location) -> Location | None:
        return None

    def wide_type(self, site: Location) -> str:
        return f"{edits.language(site)}.int64"

    def widen(self, main: Hazard, others: Iterable[Hazard]) -> Widening:
        return edits.widen(main, others)


class Python:
    syntax = PythonSyntax()

    def __init__(self, project: Project, models: Models) -> None:
        self.project = project
        self.models = models
        self.index = Index(project)
        self.widths: dict[Node, set[int]] | None = None  # a test may ask for the width of each operation

    @property
    def platforms(self) -> tuple[str, ...]:
        """Triton code runs on either, so ROCm counts only where it is asked for."""
        target = self.project.options.target or "cuda"
        return ("cuda", "rocm") if target == "both" else (target,)

    def survey(self, path: str, reads: Reads) -> Survey:
        summary = self.project.files[path]
        if summary.problem:
            raise LimitExceeded(summary.problem)
        if not summary.holds:
            return Survey(unit=Module(path, ""), runs=[], kernels=[])
        self.index.start(reads)
        module = self.index.module(path)
        module.require_parsed()
        task = Task(self.index, self.models, module)
        task.widths = self.widths
        plan = Plan(task, self.platforms)
        plan.evaluate()
        kernels = [
            Kernel(
                name=kernel.qualified_name,
                lo=kernel.lo,
                hi=kernel.hi,
                launched=kernel in task.launched,
                problem="" if kernel in task.finished else "it is too long to evaluate",
            )
            for kernel in plan.kernels()
        ]
        if "others" in summary.holds:
            unreadable = Embedded(module).unreadable
            kernels += [Kernel(name=name, lo=lo, hi=hi, problem=reason) for name, lo, hi, reason in unreadable]
        return Survey(
            unit=module,
            runs=plan.runs,
            kernels=kernels,
            platforms=self.platforms,
            gaps=list(coverage.gaps(plan)),
            unevaluated=list(coverage.unevaluated(plan)),
        )

    def follow(self, path: str, name: str, file: str) -> list[Observations]:
        """`file` is one that the way in is known to reach."""
        self.index.start(Reads())
        plans = (Plan(Task(self.index, self.models, self.index.module(file)), (one,)) for one in self.platforms)
        return [seen for plan in plans for seen in plan.follow(path, name)]

    def needless_casts(self, path: str, before: str) -> list[Edit]:
        self.index.start(Reads())
        return tidying.needless_casts(self.index.module(path), before)

    def cuda_in(self, path: str) -> Project | None:
        """The CUDA in a file's strings, as a project for the C++ front end."""
        text = Embedded(self.index.module(path)).cuda() if "others" in self.project.files[path].holds else ""
        return self.project.excerpt(path, text.encode(errors="surrogateescape")) if text else None

    def complete(self, reads: Reads) -> None:
        """The index has noted all there is."""
