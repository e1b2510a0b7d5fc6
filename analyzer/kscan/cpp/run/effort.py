"""Whether to evaluate a call or a launch once more, and what it means to leave it out.

One that repeats an earlier one is passed over, and nothing is lost. Any other is evaluated while its function's budget
lasts. Calls with constant sizes have a budget of their own, so that they cannot crowd out those that the input decides.
"""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Routine, Scope
from kscan.cpp.machine.frames import Frame
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import Task
from kscan.cpp.run import following
from kscan.symbolic import budgets
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.observations import Activation, Launch
from kscan.symbolic.repeats import Fingerprint
from kscan.symbolic.values import Cell, Value

_CHEAP = 40  # a call of fewer steps counts for nothing
_TRIVIAL = 8  # the same in another file, where a table may call one lambda for hundreds of kernels


def integer_signature(m: Machine, scope: Scope | None) -> tuple[object, ...]:
    """What makes one instantiation differ from another, as far as wrapping goes."""
    found: list[object] = []
    while scope is not None:
        found += [
            (name, meaning if isinstance(meaning, IntType) else meaning.node)
            for name, meaning in scope.names.items()
            if (isinstance(meaning, IntType) and meaning.bits >= INT32.bits)
            or (
                isinstance(meaning, RecordType)
                and "operator()" in meaning.node.by_name
                and following.holds_code_of_file(m, meaning)
            )
        ]
        scope = scope.parent
    return tuple(found)


def fingerprint(scope: Scope, this: Value | None, args: list[Argument]) -> Fingerprint:
    found = Fingerprint()
    for meaning in scope.names.values():  # the template arguments
        if isinstance(meaning, Cell):
            found.add(meaning.value)
        else:
            found.add_type(meaning)
    for value in (this, *(argument.value for argument in args)):
        found.add(value)
    return found


def note_call(m: Machine, function: ir.Function) -> None:
    """For code that leads to the scanned file, whether or not the call is then evaluated."""
    if function.name and not m.quiet:
        coverage, callers = m.task.coverage, [caller for caller in m.callers() if caller.name]
        definition = m.task.relevant.get(function)
        coverage.called_by[function].update(callers[:1])
        coverage.called_under[ir.declared_name(definition.node) if definition else function.name].update(callers)


def miss(m: Machine, routine: Routine) -> None:
    m.leave_out(f"a call of `{routine.function.name or 'a lambda'}` was not evaluated")
    if routine.function.name:
        m.task.coverage.missed.add(routine.function)
    elif routine.scope.function is not None:
        m.task.coverage.cut_short[routine.scope.function] = routine.function


def _has_a_kernel_left(task: Task) -> bool:
    """Then a dispatcher in another file is worth more steps: its last branch may be the one that leads here."""
    own = (function for function, definition in task.relevant.items() if definition.unit is task.unit)
    return any(function.kind == "kernel" and function not in task.launched for function in own)


def _innermost_own_call(m: Machine) -> Activation | None:
    frame: Activation | None = m.frame
    while isinstance(frame, Frame) and not (frame.function.name and frame.scope.unit is m.scanned):
        frame = frame.caller
    return frame


class Allowance:
    """For one call or launch. Ask `granted`, and then `charge` the steps that it took."""

    def __init__(self, m: Machine, routine: Routine, scope: Scope, args: list[Argument]) -> None:
        self.m, self.routine, self.scope, self.args = m, routine, scope, args
        self.own = scope.unit is m.task.unit or m.is_whole
        self.signature = (routine.function, integer_signature(m, scope))
        self.accounts: list[object] = []
        self.repeats = False
        self.start = m.steps

    def _is_new(self, found: Fingerprint, budget: int) -> bool:
        m = self.m
        key = (self.routine.function, self.routine.scope.record, *found.on(m.path, found.mask & m.seen.sizes))
        self.repeats = key in m.fingerprints
        account = (self.signature, bool(found.mask & m.seen.sizes))
        self.accounts.append(account)
        if self.repeats or (m.spent[account] > budget and not m.is_whole):
            return False
        m.fingerprints.add(key)
        return True

    def for_launch(self, launch: Launch) -> bool:
        found = fingerprint(self.scope, None, self.args)
        found.add_terms(*launch.grid, *launch.block)
        return self._is_new(found, budgets.STEPS_PER_KERNEL if self.own else budgets.STEPS_PER_FOREIGN_KERNEL)

    def for_call(self, node: ir.Node, reaches_file: bool) -> bool:
        m, function = self.m, self.routine.function
        budget = budgets.STEPS_PER_FUNCTION if self.own else budgets.STEPS_PER_FOREIGN_FUNCTION
        if m.launch is not None and self.own:
            self.accounts.append((self.signature, m.launch))  # the kernel's own budget limits how often it is launched
            return m.spent[self.signature, m.launch] <= budget
        # Each call of the file's own code can afford its helpers again, since its sizes come from them.
        client = None if reaches_file or m.launch is not None else _innermost_own_call(m)
        place = (node, self.signature, client)
        self.accounts.append(place)
        if m.spent[place] > budgets.STEPS_PER_FOREIGN_CALL and not (reaches_file and m.launch is None):
            return False
        if function.name and reaches_file and m.launch is None:
            if function in m.task.relevant and _has_a_kernel_left(m.task):
                budget = budgets.STEPS_PER_FUNCTION
            # A repeat still returns a value and makes its checks, which is worth a few steps.
            new = self._is_new(fingerprint(self.scope, self.routine.this, self.args), budget)
            return new or (self.repeats and m.spent[place] <= budgets.STEPS_PER_FOREIGN_CALL)
        self.accounts.append((self.signature, client))
        return m.spent[self.signature, client] <= budget

    def charge(self) -> None:
        steps = self.m.steps - self.start
        for account in self.accounts:
            self.m.spent[account] += steps if steps > (_CHEAP if self.own else _TRIVIAL) else 0
