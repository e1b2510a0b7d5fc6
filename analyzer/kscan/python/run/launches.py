"""Kernel launches: from the host's grid and arguments into device code."""

from __future__ import annotations

import ast

from kscan.python.device import integers, layouts, memory
from kscan.python.host import library, sequences
from kscan.python.machine import conventions, convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    FLOAT,
    NONE,
    Arguments,
    Dtype,
    Either,
    Float,
    Free,
    Memory,
    Number,
    Routine,
    Row,
    Scope,
    Table,
    Tensor,
)
from kscan.python.run import functions, tuning
from kscan.python.source.module import dotted
from kscan.symbolic import grids, inputs, terms, totals
from kscan.symbolic.integers import BOOL
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Launch
from kscan.symbolic.values import Pointer, Shape, Value

_STEPS_FOR_ONE_KERNEL = 1500  # from one entry point, after which it runs only for a launch that is new
_USUAL_WARPS = terms.const(4)


class _Passer:
    """Turns the host's values into a kernel's arguments."""

    def __init__(self, m: Machine, record: Launch) -> None:
        self.m, self.record = m, record
        self.seen: set[Tensor] = set()

    def pointer(self, name: str, tensor: Tensor) -> Pointer:
        owner = tensor.base or tensor
        shape = owner.shape.value if isinstance(owner.shape.value, Shape) else None
        address = memory.start_of(name, convert.dtype_of(self.m, tensor), shape)
        assert isinstance(address.buffer, Memory)
        address.buffer.source = owner
        address.buffer.shape_seen = tensor.shape.value if isinstance(tensor.shape.value, Shape) else None
        if owner.estimates:
            address.buffer.strides, address.buffer.dense_if = owner.estimates, [convert.is_dense(self.m, owner)]
        if owner not in self.seen:
            self.seen.add(owner)
            self.record.buffers.append(address.buffer)
        return address

    def value(self, name: str, value: Value, is_pointer: bool) -> Value:
        m, value = self.m, convert.decided(self.m, value)
        if is_pointer and _may_be_a_tensor(m, convert.present(m, value)):
            value = Free(name, optional=convert.is_none(m, value) is not terms.FALSE)
        if value is NONE or isinstance(value, Float):
            return value if value is NONE else FLOAT
        if isinstance(value, Row):
            return Row(tuple(self.value(name, item, False) for item in value.items))
        if isinstance(value, Number):
            return value if value.term is terms.ONE or value.type is BOOL else integers.at_run_time(value)
        inner = convert.present(m, value)
        if convert.is_tensor(inner) or (is_pointer and isinstance(inner, Free | Either)):
            passed: Value = self.pointer(name, convert.tensor(m, inner))
        elif isinstance(inner, Free | Either | Number) and not m.models.is_a("real_names", name):
            passed = self.value(name, number(m, name, inner), False)
        else:
            return FLOAT if isinstance(inner, Free) else value
        absent = convert.is_none(m, value)
        return passed if absent is terms.FALSE else Either(absent, NONE, passed)


def _may_be_a_tensor(m: Machine, value: Value) -> bool:
    """Arithmetic on something unknown, such as `grad * 2`, was taken to give a number."""
    if isinstance(value, Number) and value.term.args:
        return any(symbol.kind in ("scalar", "opaque", "external") for symbol in m.seen.symbols_in(value.term.mask))
    return isinstance(value, Float)


def number(m: Machine, name: str, value: Value) -> Number:
    """What has no name yet takes its parameter's, which may say how large it is."""
    if isinstance(value, Free) and value.kind == "opaque" and value.number is None:
        value.name = value.name or name
    return convert.number(m, value)


def _annotated(m: Machine, kernel: Routine, parameter: ast.arg, value: Value, source: Location | None) -> Value:
    """A plain `int` means 32 bits."""
    written = kernel.function.module.written(parameter.annotation) if parameter.annotation else ""
    name = written.strip("\"'").rpartition(".")[2]
    code = dtypes.CODES.get({"i32": "int32", "i64": "int64", "u32": "uint32", "u64": "uint64"}.get(name, name))
    if not parameter.annotation or not isinstance(present := convert.present(m, value), Number):
        return value
    if code is None:  # perhaps another name for a dtype
        with m.within(Scope(kernel.function.module, kernel.function.parent)):
            meaning = m.evaluate(parameter.annotation)
        if not isinstance(meaning, Dtype):
            return value
        code = meaning.code
    if dtypes.is_real(code):
        return FLOAT
    site = Location(kernel.function.module, kernel.function.module.node(parameter), kernel.function, "parameter")
    return integers.cast(m, present, code, site, source or site)


def _sources(m: Machine, kernel: Routine, node: ast.expr | None) -> dict[str | None, Location]:
    """Where each argument is written."""
    if not isinstance(node, ast.Call):
        return {}
    written: dict[str | None, ast.expr] = {keyword.arg: keyword.value for keyword in node.keywords}
    for parameter, argument in zip(kernel.function.parameters, node.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        written[parameter.arg] = argument
    return {name: m.place(argument) for name, argument in written.items()}


def _passed(
    m: Machine, record: Launch, kernel: Routine, values: dict[str, Value], node: ast.expr | None
) -> dict[str, Value]:
    function, passer, found = kernel.function, _Passer(m, record), {}
    pointers, sources = m.task.pointers.of(function), _sources(m, kernel, node)
    for parameter in function.named_parameters:
        name, value = parameter.arg, values[parameter.arg]
        if not parameter.annotation or "constexpr" not in function.module.written(parameter.annotation):
            value = passer.value(name, value, name in pointers)
            value = _annotated(m, kernel, parameter, value, sources.get(name, record.site))
        elif isinstance(value, Free) and value.kind == "opaque" and value.number is None:
            value.name = name
        conventions.name(m, name, value)
        found[name] = value
    return found


def _on_device(m: Machine, record: Launch, kernel: Routine, values: dict[str, Value], node: ast.expr | None) -> None:
    grid, _ = grids.enter(m, record, on_rocm=False)
    record.audited = kernel.function.module is m.task.module
    m.programs, m.launch = (grid, [terms.below(size) for size in grid]), record
    functions.run(m, kernel, values, node)
    m.launch = None


def _record(m: Machine, name: str, grid: Value, warps: Value | None, node: ast.expr) -> Launch:
    sizes = sequences.listed(m, grid)
    numbers = [convert.number(m, size).term for size in sizes or (Free("grid", "external"),)]
    x, y, z = [*numbers, terms.ONE, terms.ONE][:3]
    for size in numbers:
        inputs.take_as_size(m, size)
    site = m.place(node)
    written = grid.written if isinstance(grid, Row) and grid.written else site
    lanes = terms.const(64 if m.seen.platforms == ("rocm",) else 32)
    threads = terms.mul(warps.term if isinstance(warps, Number) and warps.term.high <= 32 else _USUAL_WARPS, lanes)
    record = Launch(site, name, (x, y, z), (threads, terms.ONE, terms.ONE), m.path, m.frame, (written, site))
    m.seen.launches.append(record)
    return record


def _start(m: Machine, kernel: Routine, values: dict[str, Value], node: ast.expr, grid: Value) -> Value:
    function = kernel.function
    with m.aside():
        record = _record(m, function.qualified_name, grid, values.get("num_warps"), node)
        passed = _passed(m, record, kernel, values, node)
        conventions.widen_features(m)
        record.path = conventions.with_busy_programs(m.path, record)
        affordable = m.repeats[function] < _STEPS_FOR_ONE_KERNEL or not m.repeats[node, function]
        if m.is_whole or (function in m.task.leads and affordable):
            m.repeats[node, function] += 1
            m.repeats[function] -= m.steps
            m.task.launched.add(function)
            _on_device(m, record, kernel, passed, node)
            m.repeats[function] += m.steps
            totals.mark(m, record)
            layouts.infer(m, record)
        elif function in m.task.leads:
            m.task.passed_over.add(function)
    return NONE


def launch(m: Machine, kernel: Routine, grid: Value, args: Arguments, node: ast.expr) -> Value:
    if m.quiet or m.launch is not None:
        return NONE
    m.task.reached.add(node)
    if kernel.function not in m.task.leads and not m.in_scanned_file:
        return NONE
    tuners = tuning.tuners(m, kernel)
    supplied = tuning.supplied(tuners)
    arguments = Table(functions.given(m, kernel, args, supplied), args.more or Free())
    with m.aside():
        for parameter in kernel.function.named_parameters:
            if parameter.arg not in arguments.entries and parameter.arg not in supplied:
                arguments.entries[parameter.arg] = functions.default(m, kernel, parameter.arg, args)
        tuning.apply(m, tuners, arguments, node)
        values = {p.arg: library.entry(arguments, p.arg) for p in kernel.function.named_parameters} | arguments.entries

        def sized(grid: Value) -> Value:
            if isinstance(grid, Routine):
                return convert.each(m, m.call(grid, Arguments([arguments]), node), sized)
            return _start(m, kernel, values, node, grid)

        convert.each(m, grid, sized)
    return NONE


def of_unknown_kernel(m: Machine, node: ast.Call, args: Arguments) -> Value:
    """`table[key](...)` is no launch, but with a tuple or a function for its key, it is."""
    assert isinstance(node.func, ast.Subscript)
    grid = m.evaluate(node.func.slice)
    if isinstance(grid, Routine):
        grid = m.call(grid, Arguments([Table(args.keywords, Free())]), node)
    m.leave_out("the kernel of a launch was not found")
    numbers = isinstance(grid, Row) and all(isinstance(size, Number | Free) for size in grid.items)
    m.task.reached.add(node)
    if numbers and not m.quiet and len(args.positional) + len(args.keywords) > 2 and "grid" in m.scope.module.bare:
        record = _record(m, dotted(node.func.value), grid, None, node)
        record.wrapper, passer = m.scope.module.written(node.func.value), _Passer(m, record)
        for value in filter(convert.is_tensor, (*args.positional, *args.keywords.values())):
            passer.pointer("", convert.tensor(m, value))
    return Free()


def run_alone(m: Machine, kernel: Routine, args: Arguments, called: bool) -> None:
    """For device code whose launch is not in sight."""
    record = m.launch = grids.unseen_launch(m, kernel.function.qualified_name)
    record.called, tuners = called, tuning.tuners(m, kernel)
    for ranges in (each for each in tuners if isinstance(each, dict)):
        args.keywords = {name: value for name, value in args.keywords.items() if name not in ranges}
        tuning.apply(m, [ranges], Table(args.keywords), kernel.function.wrappers[0])
    values = {p.arg: args.keywords.get(p.arg) or Free(p.arg) for p in kernel.function.named_parameters}
    _on_device(m, record, kernel, _passed(m, record, kernel, values, None), None)
