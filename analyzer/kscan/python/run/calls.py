"""Calls: of functions and classes in the tree, of autograd functions, and of what kscan models."""

from __future__ import annotations

import ast
from functools import partial

from msgspec.structs import replace

from kscan.python.device import integers, language
from kscan.python.host import library, sequences, tensors
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    NONE,
    Arguments,
    Constant,
    Dims,
    Free,
    Instance,
    Library,
    Method,
    Number,
    Routine,
    Row,
    Table,
    Tensor,
    Tuner,
    exact,
)
from kscan.python.run import entry_values, functions, launches, names
from kscan.python.source.module import Function
from kscan.symbolic import terms
from kscan.symbolic.values import Cell, Value

_DEEPEST = 12
_DEEPEST_ASIDE = 3  # of calls that do not lead to the file's kernels
_STEPS_ASIDE = 3000


def _is_followed(m: Machine, function: Function) -> bool:
    running = [frame.function for frame in m.frames()]
    if function in running or m.depth >= _DEEPEST:
        return False
    if m.launch is not None or m.is_whole or function in m.task.leads or isinstance(function.tree, ast.Lambda):
        return True
    if m.models.is_a("processor_counts", function.name.lower()):
        return False
    aside = next((at for at, caller in enumerate(running) if caller in m.task.leads), len(running))
    return aside < _DEEPEST_ASIDE and m.steps < _STEPS_ASIDE and "yield" not in function.code


def _leave_out(m: Machine, args: Arguments) -> None:
    values = (*args.positional, *args.keywords.values())
    if m.is_whole and any(isinstance(value, Free) or convert.is_tensor(value) for value in values):
        m.leave_out("a function that may get a tensor was not read")


def _construct(m: Machine, owner: Function, args: Arguments, node: ast.expr | None) -> Value:
    instance, constructor = Instance(owner, owner.name, constructed=True), m.index.attribute(owner, "__init__")
    if isinstance(constructor, Function):
        m.call(Routine(constructor, bound=(instance,)), args, node)
    elif isinstance(owner.tree, ast.ClassDef):  # a dataclass or a named tuple
        declared = (each.target for each in owner.tree.body if isinstance(each, ast.AnnAssign))
        fields = [target.id for target in declared if isinstance(target, ast.Name)]
        for name, value in (*zip(fields, args.positional, strict=False), *args.keywords.items()):
            instance.fields[name] = Cell(value)
    return instance


def _routine(m: Machine, routine: Routine, args: Arguments, node: ast.expr | None) -> Value:
    function = routine.function
    if function.is_class:
        return _construct(m, function, args, node)
    if m.stop_at and m.stop_at[0] is function:
        m.stop_at[1](args)
        return Free()
    first = args.get(0)
    wraps_kernel = m.launch is None and isinstance(first, Routine) and m.index.is_jit(first.function)
    if not _is_followed(m, function):
        m.leave_out(f"a call of `{function.name}` was not evaluated")
        return language.unknown(m, args, node) if m.launch and node else library.unknown(m, function.name, args)
    result = functions.run(m, routine, functions.bind(m, routine, args), node)
    if wraps_kernel and first and not (isinstance(result, Routine) and m.index.is_jit(result.function)):
        return first
    return result


def _gradients(m: Machine, backward: Function, result: Value) -> Arguments:
    """Each has the shape of the result that it belongs to."""
    result, args = convert.present(m, result), entry_values.arguments(m, backward, "scalar", 1)
    results = result.items if isinstance(result, Row) else (result,)
    for parameter, value in zip(backward.parameters[1:], results, strict=False):
        if convert.is_tensor(value):
            args.keywords[parameter.arg] = replace(tensors.like(convert.tensor(m, value)), name=parameter.arg)
    return args


def apply(m: Machine, owner: Function, args: Arguments, node: ast.expr | None) -> Value:
    """An autograd function. Its backward pass runs with what the forward pass saved."""
    forward, setup, backward = (m.index.attribute(owner, name) for name in ("forward", "setup_context", "backward"))
    if not isinstance(forward, Function):
        return Free()
    context = Instance(None, "ctx")
    takes_context = not isinstance(setup, Function)
    result = m.call(Routine(forward, bound=(context,) * takes_context), args, node)
    if isinstance(setup, Function):
        inputs = Row((*args.positional, *args.keywords.values()))
        m.call(Routine(setup), Arguments([context, inputs, result]), node)
    if isinstance(backward, Function) and (m.is_whole or backward in m.task.leads) and m.alive:
        with m.aside():
            m.call(Routine(backward, bound=(context,)), _gradients(m, backward, result), node)
    return result


def _method(m: Machine, method: Method, args: Arguments, node: ast.expr) -> Value:
    owner, name = method.owner, method.name
    match owner, name:
        case Row(items=(Routine() as kernel, grid)), "launch":
            return (
                launches.launch(m, kernel, grid, args, node)
                if m.index.is_jit(kernel.function) or kernel.tuners
                else Free()
            )
        case Routine(), "run" if "grid" in args.keywords:
            return launches.launch(m, owner, args.keywords["grid"], args, node)
        case Routine(), "apply" if owner.function.is_class:
            return apply(m, owner.function, args, node)
        case Instance(), "save_for_backward":
            names.set_attribute(m, owner, "saved_tensors", sequences.built(m, args.positional))
            return NONE
        case Tensor(), _:
            return tensors.method(m, owner, name, args)
        case Table(), _:
            return library.table_method(m, owner, name, args)
        case Dims() | Row(), "numel":
            return exact(sequences.product(m, owner))
        case Number(), "bit_length":
            return exact(terms.binary("bits", owner.term, terms.ZERO))
        case Number(), "item":
            return owner
    if m.launch is not None:
        return language.call(m, name, Arguments([owner, *args.positional], args.keywords), node)
    _leave_out(m, args)
    return library.unknown(m, name, args)


def _library(m: Machine, name: str, args: Arguments, node: ast.expr) -> Value:
    first, last = args.get(0), name.rpartition(".")[2]
    if name in ("getattr", "hasattr") and first and isinstance(key := args.get(1), Constant):
        return (
            names.attribute(m, first, str(key.value))
            if name == "getattr" and not args.get(2)
            else Free(str(key.value), optional=True)
        )
    if m.launch is None:
        if name.endswith("triton.jit") and isinstance(first, Routine):
            return replace(first, tuners=(Tuner(), *first.tuners))
        if m.is_whole and "." in name and not m.models.is_a("libraries", name.partition(".")[0]):
            _leave_out(m, args)
        return library.call(m, name, args)
    if last == "program_id" and not name.startswith(("tl.", "triton.")):
        m.seen.doubt = f"`{name}` is not in the tree, and is taken to give 32 bits as Triton's does"
    if "." in name and not name.startswith(("math.", "triton.next_power_of_2")):
        return language.call(m, last, args, node)
    if name in ("min", "max") and any(isinstance(value, Number) and not value.static for value in args.positional):
        return language.call(m, f"{name}imum", args, node)
    if name not in ("range", "int", "len"):
        integers.pin(taint for value in args.positional if isinstance(value, Number) for taint in value.taints)
    return library.call(m, name, args)


def _call(m: Machine, callee: Value, args: Arguments, node: ast.expr | None) -> Value:
    first = args.get(0)
    match callee:
        case Routine():
            return _routine(m, callee, args, node)
        case Method() if node:
            return _method(m, callee, args, node)
        case Library() if node:
            return _library(m, callee.name, args, node)
        case Tuner() if isinstance(first, Routine):
            return replace(first, tuners=(callee, *first.tuners))
        case Instance(of=Function() as owner):
            method = m.index.attribute(owner, "__call__") or m.index.attribute(owner, "forward")
            if isinstance(method, Function):
                return _routine(m, Routine(method, bound=(callee,)), args, node)
    if m.launch is not None and node:
        return language.unknown(m, args, node)
    _leave_out(m, args)
    return library.unknown(m, callee.name if isinstance(callee, Free) else "", args)


def call(m: Machine, callee: Value, args: Arguments, node: ast.expr | None) -> Value:
    m.step()
    return convert.each(m, callee, partial(_call, m, args=args, node=node))
