"""List a file's kernels, also those that could not be parsed or evaluated."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from kscan.cpp.frontend.macros import CONTINUED_LINES
from kscan.cpp.index.callers import functions_of
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.task import Task
from kscan.judge.survey import Kernel, Unevaluated
from kscan.project.root import UNIT_SUFFIXES
from kscan.symbolic.locations import Location

_KERNEL_HEAD = re.compile(r"\b(?:__global__|__kernel)\b[^;{]*(?:\{|$)")
_SUBSCRIPT = re.compile(r"\[([^][;*+]*[*+][^][;]*)\]")
_AXIS = r"(?:hip)?(?:[bB]lockIdx|[bB]lockDim|[gG]ridDim)[._][xyz]"
_THREAD_NUMBER = re.compile(rf"(\w\) *|\* *)?\b({_AXIS} *\* *{_AXIS})")  # the first group shows it to be widened
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b", re.MULTILINE)
_JINJA = re.compile(r"\{%|\{\{ *\w+ *\}\}")
_NAME_BEFORE_PARAMETERS = re.compile(r"\b(?!__)(\w+)\s*\(")


class Kernels:
    """By the offset of the definition, so that two targets count one kernel."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], Kernel] = {}

    def listed(self) -> list[Kernel]:
        return [self._found[key] for key in sorted(self._found)]

    def add(self, task: Task, launched: set[ir.Function]) -> None:
        unit = task.unit
        by_chunk = defaultdict(list)
        for definition in task.graph.callers:
            by_chunk[definition.chunk].append(definition)
        for chunk in task.chunks:
            kernels = [f for item in by_chunk[chunk] for f in functions_of(item.node) if f.kind == "kernel"]
            for kernel in kernels:
                self._note(
                    Kernel(
                        name=kernel.name,
                        lo=kernel.lo,
                        hi=kernel.hi,
                        launched=kernel in launched,
                        problem=_problem(task, kernel),
                    )
                )
            if not kernels and (written := _KERNEL_HEAD.search(unit.code, chunk.start, chunk.stop)):
                self._note(_unparsed(unit, written, chunk.stop))

    def _note(self, kernel: Kernel) -> None:
        known = self._found.setdefault((kernel.lo, kernel.name), kernel)
        known.launched |= kernel.launched
        known.problem = kernel.problem and known.problem


def _problem(task: Task, kernel: ir.Function) -> str:
    if kernel.garbled:
        return "part of it could not be parsed"
    if _INCLUDE.search(task.unit.source.text, kernel.lo, kernel.hi):
        return "part of its body is in a file that it includes, which is not parsed there"
    return "" if kernel in task.finished else "it is too long to evaluate"


def _unparsed(unit: Unit, head: re.Match[str], stop: int) -> Kernel:
    templated = _JINJA.search(unit.code, head.start(), stop) is not None
    name = None if templated and _JINJA.match(unit.code, head.end() - 1) else _NAME_BEFORE_PARAMETERS.search(head[0])
    place = f"{os.path.basename(unit.path)}:{unit.source.position(head.start())[0]}"
    problem = (
        "it is a Jinja template, which cannot be parsed until it is rendered" if templated else "it could not be parsed"
    )
    return Kernel(name=name[1] if name else place, lo=head.start(), hi=stop, problem=problem)


def subscripts(unit: Unit, kernel: Kernel) -> Iterator[Unevaluated]:
    """The sites of a kernel that could not be parsed, as far as its text shows them."""
    for found in _SUBSCRIPT.finditer(unit.code, kernel.lo, kernel.hi):
        yield Unevaluated(Location(unit, ir.Opaque(*found.span(1)), kernel), "syntax")


def in_macros(unit: Unit) -> Iterator[Unevaluated]:
    """So that a header whose macro numbers threads in 32 bits does not look clean."""
    macros = (macro for history in unit.preprocessed.macros.values() for macro in history)
    for macro in macros if not unit.path.endswith(UNIT_SUFFIXES) else ():
        definition = CONTINUED_LINES.match(unit.source.text, macro.offset)
        for found in _THREAD_NUMBER.finditer(unit.source.text, *definition.span()) if definition else ():
            if not found[1]:
                yield Unevaluated(Location(unit, ir.Opaque(*found.span(2)), None), "launch")
