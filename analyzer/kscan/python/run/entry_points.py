"""Run a kernel, a function or an autograd class with arguments that are made up."""

from __future__ import annotations

from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Instance, Routine
from kscan.python.run import calls, entry_values, launches
from kscan.python.source.callers import Callers
from kscan.python.source.module import Function


def start(m: Machine, callers: Callers, function: Function) -> None:
    if m.index.is_jit(function):
        arguments = entry_values.arguments(m, function, "scalar")
        launches.run_alone(m, Routine(function), arguments, called=bool(callers.of.get(function)))
    elif not function.is_class:
        owner = function.owner
        takes_self = owner and (callers.autograd_class(function) or not function.is_decorated("staticmethod"))
        bound = tuple(Instance(owner, first.arg) for first in function.parameters[:1] if takes_self)
        m.seen.doubt = f"the calls of `{function.name}` could not be followed" * bool(callers.of.get(function))
        m.entry = function, entry_values.arguments(m, function, "scalar", len(bound))
        m.call(Routine(function, bound=bound), m.entry[1], None)
    elif forward := callers.forward(function):
        takes_context = not isinstance(m.index.attribute(function, "setup_context"), Function)
        m.entry = function, entry_values.arguments(m, forward, "scalar", takes_context)
        calls.apply(m, function, m.entry[1], None)
