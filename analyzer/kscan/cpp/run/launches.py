"""Kernel launches: from the host's grid and arguments into device code."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import get_args

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_types import DIM3
from kscan.cpp.machine.cpp_values import Argument, Routine, Routines, Scope
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.machine.task import Sizing
from kscan.cpp.objects import access
from kscan.cpp.resolve import overloads
from kscan.cpp.run import effort, following, functions
from kscan.models import Launcher
from kscan.symbolic import budgets, grids, hazards, induction, inputs, terms, totals, types
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import UINT32
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard, Launch, Triple
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Buffer, Cell, Int, Items, Object, Pointer, Reference, Tensor, Value

_SHORT_KERNEL = 2_000  # characters


def _chevrons(m: Machine, node: ir.Launch) -> None:
    shape = access.arguments(m, node.shape)
    if len(shape) >= 2:
        args = access.arguments(m, node.arguments)
        launch(m, node, Argument(node.kernel, m.evaluate(node.kernel)), shape, args)


def wrapped(m: Machine, node: ir.Call, model: Launcher) -> None:
    """A launch through a function or macro that a model describes."""
    if len(node.arguments) < max(model.arguments, model.kernel + 1):
        return
    if model.config is not None:
        config = node.arguments[model.config]
        owner = m.evaluate(config)
        members = [ir.Member(config.lo, config.hi, config, name) for name in ("gridDim", "blockDim")]
        shape = [Argument(config, access.read(m, access.member(m, owner, member))) for member in members]
    else:
        shape = access.arguments(m, [node.arguments[model.grid or 0], node.arguments[model.block or 0]])
    args = access.arguments(m, node.arguments[model.arguments :])
    if model.packed and args and isinstance(array := args[0].value, Items):
        listed = (access.read(m, cell) for cell in array.cells.values())
        args = [Argument(args[0].node, access.read(m, v.cell) if isinstance(v, Reference) else v) for v in listed]
    kernel = node.arguments[model.kernel]
    launch(m, node, Argument(kernel, m.evaluate(kernel)), shape, args)


def extent(m: Machine, argument: Argument) -> tuple[Triple, Location]:
    value = convert.convert(m, argument.value, DIM3, argument.node)
    member = (ir.Member(argument.node.lo, argument.node.hi, argument.node, axis) for axis in AXES)
    x, y, z = (inputs.as_int(m, access.read(m, access.member(m, value, node))) for node in member)
    written = x.declared if isinstance(argument.value, Object) else None
    if written is None or written.function is not m.scope.function:
        single = argument.cell.declared if argument.cell else None
        written = single if single and single.role == "local" else m.site(argument.node)
    return (x.term, y.term, z.term), written


def launch(
    m: Machine, node: ir.Node, kernel: Argument, shape: list[Argument], args: list[Argument], wrapper: str = ""
) -> None:
    (grid, grid_site), (block, block_site) = extent(m, shape[0]), extent(m, shape[1])
    m.note_evaluated(node)
    m.effects += 1
    for size in grid:
        inputs.take_as_size(m, size)
    shared = shape[2].value.term if len(shape) > 2 and isinstance(shape[2].value, Int) else None
    name = kernel.node.parts[-1] if isinstance(kernel.node, ir.Name) else dump.text(kernel.node)

    def start(option: Value) -> None:
        if isinstance(option, Routines) and option.conditions:
            m.one_of(option.options, start, option.conditions[0])
            return
        if not isinstance(option, Routine):
            chosen = overloads.choose(
                m, option if isinstance(option, Routines) else Routines(name, ()), args, kernel=True
            )
            if chosen:
                m.one_of(chosen[:3], start)
                return
        routine = option if isinstance(option, Routine) else None
        record = Launch(
            m.site(node),
            routine.function.name if routine else name,
            grid,
            block,
            m.path,
            m.activation,
            (grid_site, block_site),
            shared,
            wrapper=wrapper,
        )
        record.axis_sites = _axis_sites(shape[0].value)
        record.shaped_by = _suspects([argument.value for argument in shape[:2]])
        record.feeds = record.shaped_by + _suspects([argument.value for argument in args])
        outer, m.launch = m.launch, record
        for argument in shape[:2]:
            hazards.escape(m, argument.value, "launch", argument.node, "")
        m.launch = outer
        _start(m, record, routine, args)

    start(kernel.value)


def _axis_sites(grid: Value) -> tuple[Location | None, ...]:
    places = (cell and cell.declared for cell in map(grid.fields.get, AXES)) if isinstance(grid, Object) else ()
    return tuple(site if site and site.role in ("local", "expression") else None for site in places)


def _suspects(values: Iterable[Value]) -> list[Hazard]:
    inside = (inner for value in values for inner in hazards.contents(value))
    return list(
        dict.fromkeys(
            taint.hazard for value in inside if isinstance(value, Int) for taint in hazards.suspects(value.taints)
        )
    )


def _in_device_memory(parameter: ir.Variable, argument: Argument) -> Argument:
    """A host list that a kernel takes by pointer is in managed memory, and as long as any buffer."""
    value = argument.value
    is_list = isinstance(value, Items) or (isinstance(value, Reference) and not isinstance(value.cell.value, Object))
    if not is_list or not (parameter.type.pointers or parameter.type.dims):
        return argument
    return Argument(argument.node, Pointer(Buffer(parameter.name), types.AUTO))


def _start(m: Machine, record: Launch, routine: Routine | None, args: list[Argument]) -> None:
    if m.quiet:
        return
    if routine is not None and m.launch is None:
        args = [*map(_in_device_memory, routine.function.parameters, args), *args[len(routine.function.parameters) :]]
    for argument in args:
        for value in hazards.contents(argument.value):
            if isinstance(value, (Pointer, Tensor)) and value.buffer not in record.buffers:
                value.buffer.local &= m.launch is not None  # host memory that a kernel gets is mapped
                record.buffers.append(value.buffer)
    m.seen.launches.append(record)
    _note_sizes(m, record, routine, args)
    if routine is None or not following.reaches_file(m, routine, args):
        m.leave_out(f"the kernel `{record.kernel}` was not found")
        record.unread = routine is not None and routine.function.hi - routine.function.lo > _SHORT_KERNEL
        _pass_arguments(m, record, [(argument.node, argument.value) for argument in args])
        return
    m.task.launched.add(routine.function)
    effort.note_call(m, routine.function)
    if record.wrapper:  # its grid is a guess
        effort.miss(m, routine)
    unit, function = routine.scope.unit, routine.function
    if (unit.path, function.lo) in m.task.settled and not unit.differs_by_target(function.lo, function.hi):
        _pass_arguments(m, record, [(argument.node, argument.value) for argument in args])
        return
    scope = overloads.deduce(m, routine, args)
    allowance = effort.Allowance(m, routine, scope, args)
    if function not in m.callers() and allowance.for_launch(record):
        is_first = allowance.own and not m.is_whole and function not in m.launched
        m.launched.add(function)
        m.extra_steps += budgets.STEPS_PER_NEW_KERNEL * is_first
        _run_kernel(m, record, routine, scope, args)
        allowance.charge()
        m.steps_in_own_kernels += (m.steps - allowance.start) * allowance.own
    elif not allowance.repeats:
        effort.miss(m, routine)
        _pass_arguments(m, record, [(argument.node, argument.value) for argument in args])


def _run_kernel(m: Machine, record: Launch, routine: Routine, scope: Scope, args: list[Argument]) -> None:
    path, mark = m.path, len(m.journal)
    values = functions.bind(m, routine, scope, args)
    record.feeds += _suspects(values)
    on_device(m, record, routine, scope, values)
    # A size that wraps on the host is wrong in whatever way the kernel uses it.
    _pass_arguments(m, record, [(argument.node, value) for argument, value in zip(args, values, strict=False)])
    m.undo(mark)
    m.path, m.alive = path, True


def _note_sizes(m: Machine, record: Launch, routine: Routine | None, args: list[Argument]) -> None:
    """A launch whose sizes are constants, or come from code that was not understood, says little of the kernel."""
    values = [value for argument in args for value in hazards.contents(argument.value)]
    x, y, z = (size.mask for size in record.grid)
    everything = reduce(or_, map(inputs.size_mask, values), x | y | z)
    kinds = [{symbol.kind for symbol in m.seen.symbols_in(mask)} - {"loaded"} for mask in (everything, y, z)]
    opaque = any("opaque" in some and some.isdisjoint(terms.GROWING) for some in kinds)
    known: Sizing = "opaque" if opaque else "constant" if kinds[0].isdisjoint(terms.GROWING) else "input"
    for function in (*([routine.function] if routine else []), *m.callers()):
        m.task.sizes[function] = max(known, m.task.sizes.get(function, known), key=get_args(Sizing).index)


def _pass_arguments(m: Machine, record: Launch, values: list[tuple[ir.Node, Value]]) -> None:
    outer, m.launch = m.launch, record
    for node, value in values:
        hazards.escape(m, value, "argument", node, record.kernel)
    m.launch = outer


def _triple(values: list[Term]) -> Object:
    return Object(DIM3, "", fields={axis: Cell(Int(term, UINT32)) for axis, term in zip(AXES, values, strict=True)})


def on_device(m: Machine, record: Launch, routine: Routine, scope: Scope, values: tuple[Value, ...]) -> None:
    outer, path = m.launch, m.path
    grid, block = grids.enter(m, record, m.index.platform == "rocm" and not routine.scope.unit.path.endswith(".cl"))
    record.builtins = {
        "gridDim": _triple(grid),
        "blockDim": _triple(block),
        "blockIdx": _triple([terms.below(size) for size in grid]),
        "threadIdx": _triple([terms.below(size) for size in block]),
    }
    m.launch, record.audited = record, routine.scope.unit is m.task.unit
    result = functions.run(m, routine, scope, values)
    returned_at = routine.function.result or routine.function.body
    if isinstance(result, Pointer) and m.alive and returned_at:  # the helper's unseen caller will use it
        hazards.access(m, result, returned_at)
    elif isinstance(result, Int) and m.alive and returned_at:
        hazards.escape(m, result, "call", returned_at, "its caller")
    if record.site is None and returned_at:  # and so it will the fields
        for struct in (value for value in (routine.this, result) if isinstance(value, Object)):
            hazards.escape(m, struct, "stored", returned_at, "a field")
    m.launch, m.path, m.alive = outer, path, True
    if record.site is not None:
        totals.mark(m, record)


def run_unattached(m: Machine, routine: Routine, node: ir.Node) -> None:
    """Run a lambda that was handed to a function that is not followed."""
    function = routine.function
    if function.name or m.quiet or (function.kind != "host" and not (m.is_whole or routine.scope.unit is m.task.unit)):
        return
    if function.kind == "host" or m.launch is not None:
        path, mark = m.path, len(m.journal)
        result = m.call(routine, [], node)
        if m.launch is not None and m.alive:
            hazards.escape(m, result, "stored", node, "the library's output")
        m.path, m.alive = path, True
        for cell in dict.fromkeys(cell for cell, _ in m.journal[mark:] if 0 < cell.depth <= m.depth):
            induction.forget(m, cell)  # it may be called any number of times
    else:
        run_in_library_kernel(m, routine, [])


def run_in_library_kernel(m: Machine, routine: Routine, args: list[Argument]) -> None:
    """Run a device lambda that a library launches."""
    scope, start = overloads.deduce(m, routine, args), m.steps
    m.effects += 1
    if m.spent[routine.function] > budgets.STEPS_PER_FOREIGN_CALL:
        effort.miss(m, routine)
        return
    on_device(m, grids.unseen_launch(m, ""), routine, scope, functions.bind(m, routine, scope, args))
    m.spent[routine.function] += m.steps - start


HANDLERS: Handlers = {ir.Launch: _chevrons}
