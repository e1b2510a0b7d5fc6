"""Bind a function's parameters, and run its body."""

from __future__ import annotations

import ast

from kscan.python.host import library, sequences
from kscan.python.machine.machine import Frame, Machine
from kscan.python.machine.values import NONE, Arguments, Free, Routine, Row, Scope, Table
from kscan.symbolic.landings import Landing
from kscan.symbolic.values import Cell, Value


def given(m: Machine, routine: Routine, args: Arguments, supplied: frozenset[str] = frozenset()) -> dict[str, Value]:
    """The arguments by name, without defaults. Something else will give those in `supplied`."""
    function, keywords = routine.function, routine.keywords | args.keywords
    assert not isinstance(function.tree, ast.ClassDef)
    names = [parameter.arg for parameter in function.parameters]
    elsewhere = (at for at, name in enumerate(names) if name in keywords or name in supplied)
    room = next(elsewhere, len(names) - len(function.defaults.keys() & names))
    positional = sequences.fitted(m, [*routine.bound, *args.positional], room)
    found = dict(zip(names, positional, strict=False))
    known = {parameter.arg for parameter in function.named_parameters}
    if rest := function.tree.args.vararg:
        is_open = args.more is not None and not args.positional
        found[rest.arg] = Free(rest.arg, "scalar") if is_open else Row(tuple(positional[len(names) :]))
    if rest := function.tree.args.kwarg:
        found[rest.arg] = Table({name: value for name, value in keywords.items() if name not in known}, args.more)
    return keywords | found


def default(m: Machine, routine: Routine, name: str, args: Arguments) -> Value:
    function = routine.function
    if name in function.defaults and args.more is None:
        with m.within(routine.closure or Scope(function.module, function.parent)):
            return m.evaluate(function.defaults[name])
    return library.entry(Table({}, args.more), name)


def bind(m: Machine, routine: Routine, args: Arguments) -> dict[str, Value]:
    values = given(m, routine, args)
    for parameter in routine.function.named_parameters:
        if parameter.arg not in values:
            values[parameter.arg] = default(m, routine, parameter.arg, args)
    return values


def run(m: Machine, routine: Routine, values: dict[str, Value], call: ast.AST | None) -> Value:
    function, landing = routine.function, Landing(len(m.journal))
    m.depth += 1
    names = {name: Cell(value, depth=m.depth) for name, value in values.items()}
    outer, m.frame = m.frame, Frame(m.frame, function, tuple(values.values()), m.launch, m, call, landing)
    if m.launch is not None and m.launch.activation is None:
        m.launch.activation = m.frame
    m.task.visited[function] += not m.quiet
    with m.within(Scope(function.module, function, routine.closure, names, m.depth)):
        if isinstance(function.tree, ast.Lambda):
            m.jump(landing, m.evaluate(function.tree.body))
        else:
            m.execute(function.tree.body)
            m.jump(landing, NONE)
    m.depth -= 1
    m.frame = outer
    if not m.quiet:
        m.task.finished.add(function)
    return m.land(landing) or NONE
