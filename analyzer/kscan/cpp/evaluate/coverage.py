"""Account for the code that the runs from entry points left out.

A site can be safe only if every way into its function was evaluated. Where one was not, the function is run with
free arguments, which stands in for any caller. The same run takes the branches that its callers' constants ruled out.
What is still not evaluated after that is listed from its syntax.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from kscan.cpp.evaluate import entries
from kscan.cpp.index.callers import functions_of, is_driver
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.task import Task
from kscan.judge.survey import Gap, Unevaluated
from kscan.project.root import UNIT_SUFFIXES
from kscan.symbolic import budgets
from kscan.symbolic.locations import Function, Location
from kscan.symbolic.observations import Observations

_GROWING = ("*", "+", "<<")
_WIDE_OR_REAL = re.compile(r"(?i).*(?:64|long|size_t|ptrdiff|float|double|half|scalar|math|acc|bool).*")


def _parts(function: ir.Function) -> list[ir.Node]:
    """The nodes at which a site can lie."""
    return [
        node
        for node in (ir.walk(function.body) if function.body else ())
        if isinstance(node, ir.Launch)
        or (isinstance(node, (ir.Binary, ir.Assign)) and node.op in _GROWING)
        or (isinstance(node, ir.Variable) and isinstance(node.value, (ir.Call, ir.Cast)))
    ]


class Accounts:
    def __init__(self, task: Task, callers_known: bool) -> None:
        """For a second target, the first has shown which callers are covered."""
        self.task, self.coverage, self.callers_known = task, task.coverage, callers_known
        self.gaps: list[Gap] = []
        self.unevaluated: list[Unevaluated] = []
        self._covered: dict[Function, bool] = {}

    def _passes_on(self, caller: Function) -> bool:
        return caller not in self.coverage.cut_short and self.is_covered(caller)

    def is_covered(self, function: Function) -> bool:
        if function in self.coverage.entered:
            return True
        if function not in self._covered:
            self._covered[function] = True  # a cycle adds no way in
            self._covered[function] = function not in self.coverage.missed and self._callers_are_covered(function)
        return self._covered[function]

    def _callers_are_covered(self, function: Function) -> bool:
        task, graph = self.task, self.task.graph
        if self.callers_known:
            return True
        if function not in task.visited or not all(map(self._passes_on, self.coverage.called_by[function])):
            return False
        definition = task.relevant.get(function) if isinstance(function, ir.Function) else None
        if definition is None:  # too plain for its callers to have been sought
            return task.unit.path.endswith(UNIT_SUFFIXES)
        if any(definition in marked for marked in (graph.cut_off, graph.incomplete, graph.ways_in)):
            return False
        name = ir.declared_name(definition.node)
        return all(
            user in self.coverage.called_under[name] and self._passes_on(user)
            for caller in graph.callers[definition]
            for user in functions_of(caller.node)
            if caller.node is user or caller.unit.code.find(name, user.lo, user.hi) >= 0
        )

    def _left_out(self, function: ir.Function) -> list[ir.Node]:
        return [node for node in _parts(function) if (node.lo, node.hi) not in self.coverage.evaluated]

    def _own_functions(self) -> Iterator[tuple[Definition, ir.Function]]:
        task, unit = self.task, self.task.unit
        judged = set(task.chunks)
        yield from ((item, f) for item, f in entries.callers_first(task) if item.unit is unit)
        for definition in unit.lowered():
            if definition not in task.graph.callers and definition.chunk in judged:
                yield from ((definition, f) for f in functions_of(definition.node) if f in task.visited)

    def _launchers_elsewhere(self) -> Iterator[tuple[Definition, ir.Function]]:
        """In other files, of the kernels here that are not covered. Theirs is the better stand-in: it has the grid."""
        task = self.task
        for definition, kernel in list(self._own_functions()) if not self.callers_known else ():
            for caller in task.graph.callers.get(definition, ()) if kernel.kind == "kernel" else ():
                if caller.unit is task.unit or not isinstance(launcher := caller.node, ir.Function):
                    continue
                if launcher in task.visited and not (self.is_covered(kernel) or self.is_covered(launcher)):
                    yield caller, launcher

    def _stand_in(self, definition: Definition, function: ir.Function) -> Iterator[Observations]:
        for_callers = function.kind == "host" and not self.is_covered(function)
        for m, _ in entries.run_from(self.task, definition, function):
            m.seen.stands_in = True
            m.seen.for_callers = for_callers and any(launch.activation for launch in m.seen.launches)
            m.seen.doubt = m.seen.doubt or f"not every call of `{function.name}` was followed"
            yield m.seen
        self._covered.clear()

    def settle(self) -> Iterator[Observations]:
        task, start = self.task, self.task.steps
        for definition, launcher in self._launchers_elsewhere():
            if task.steps - start <= budgets.STEPS_FOR_FOREIGN_CALLERS:
                yield from self._stand_in(definition, launcher)
        for definition, function in list(self._own_functions()):
            if is_driver(task.unit, function.name, task.unit):
                continue
            if (
                self.callers_known
                and not task.unit.differs_by_target(function.lo, function.hi)
                and function not in self.coverage.missed
            ):
                continue
            covered, left_out = self.is_covered(function), self._left_out(function)
            worth_a_run = not covered or (function not in self.coverage.entered and any(map(_is_arithmetic, left_out)))
            if worth_a_run and task.steps - start <= budgets.STEPS_FOR_COVERING:
                for seen in self._stand_in(definition, function):
                    seen.only_within = [_span_of(node) for node in left_out] if covered else None
                    yield seen
                left_out = self._left_out(function)
            elif not covered:
                self.gaps.append(Gap(function, "budget", f"not every call of `{function.name}` was evaluated"))
            if (part := self.coverage.cut_short.get(function)) is not None:
                self.gaps.append(Gap(part, "budget", f"`{function.name}` has too many variants or steps to evaluate"))
            self.unevaluated += _listed(task.unit, function, left_out, part is not None or function not in task.visited)


def _is_arithmetic(node: ir.Node) -> bool:
    return not isinstance(node, ir.Variable)


def _span_of(node: ir.Node) -> ir.Node:
    return node.value if isinstance(node, ir.Variable) and node.value else node


def _listed(unit: Unit, function: ir.Function, left_out: list[ir.Node], out_of_steps: bool) -> Iterator[Unevaluated]:
    """With no types to go by: launches, and arithmetic in a subscript or for what may be a narrow integer."""
    indexes: list[ir.Node] = []
    for node in ir.walk(function.body) if left_out and function.body else ():
        if isinstance(node, ir.Index):
            indexes.append(node.index)
        elif isinstance(node, ir.Variable) and node.value and (node.type.pointers or _may_be_narrow(node.type)):
            indexes.append(node.value)
    for node in left_out:
        in_index = _is_arithmetic(node) and any(index.lo <= node.lo and node.hi <= index.hi for index in indexes)
        if in_index or isinstance(node, ir.Launch):
            yield Unevaluated(Location(unit, node, function), "budget" if out_of_steps else "unreached")


def _may_be_narrow(type_: ir.TypeName) -> bool:
    return not _WIDE_OR_REAL.fullmatch(dump.text(type_.base))
