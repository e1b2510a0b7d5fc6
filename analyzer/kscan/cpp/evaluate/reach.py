"""How far the arguments of an entry point can be believed to be free, and whether anything reaches it."""

from __future__ import annotations

import os
import re

from kscan.cpp.index.callers import functions_of, further_callers, is_private, is_test
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import Task
from kscan.models import Models
from kscan.project.root import UNIT_SUFFIXES

_CALLED_FROM_ELSEWHERE = re.compile(r"\b(?:virtual|override|final|return|else)\b")
_ORDERINGS = ("<", "<=", ">", ">=")
_LOWEST_CEILING = 64
_FURTHEST_CEILING = 2  # calls above the entry point
_CONSTANT = re.compile(r"[A-Z][A-Z0-9_]{2,}|k[A-Z]\w+")
_EXPORT = re.compile(r'extern\s*"C"|_API\b|EXPORT|dllexport|visibility')


def is_file_local(definition: Definition) -> bool:
    """Other files cannot use a template that is defined beside its launches, unless it is instantiated for them."""
    unit = definition.unit
    if is_private(definition):
        return True
    name = ir.declared_name(definition.node)
    template = isinstance(definition.node, (ir.Function, ir.Record)) and definition.node.template
    if not template or not unit.path.endswith(UNIT_SUFFIXES) or "<<<" not in unit.code:
        return False
    return not any(chunk.kind in ("declaration", "invocation") and name in unit.words(chunk) for chunk in unit.chunks)


def is_compiled_at_run_time(unit: Unit) -> bool:
    """A file with kernels and no launch at all is there to have them launched by name."""
    return not unit.launches_in(0, len(unit.code))


def is_never_named(m: Machine, definition: Definition, method: ir.Function) -> bool:
    """Other than where it is defined, as it may be in several classes."""
    name = method.name
    for path in m.index.mentioning(name, definition.unit.path) if name.isidentifier() else ():
        unit = m.index.unit(path)
        m.index.reads.files.add(path)
        m.index.reads.traced.add(name)
        chunks = [chunk for chunk in unit.chunks if name in unit.words(chunk)]
        if any(chunk.kind != "record" for chunk in chunks):
            return False
        items = (item for chunk in chunks for item in unit.readable_definitions(chunk))
        defined = sum(function.name == name for item in items for function in functions_of(item.node))
        if len(re.findall(rf"\b{name}\b", unit.code)) > defined or not defined:
            return False
    return name.isidentifier()


def only_tests_call(definition: Definition, function: ir.Function) -> bool:
    unit = definition.unit
    return is_test(unit) and any(
        chunk is not definition.chunk and function.name in unit.words(chunk) for chunk in unit.chunks
    )


def why_unlikely(m: Machine, definition: Definition, function: ir.Function, instantiation: ir.Name | None) -> str:
    graph = m.task.graph
    if m.models.is_a("set_aside_files", name := os.path.basename(definition.unit.path)):
        return f"`{name}` is named like a copy that is not built"
    unit = definition.unit
    if is_test(unit) and any(
        unit.index.project.mentions(unit.path, word.encode()) for word in m.tables.names["test_cases"]
    ):
        return f"`{name}` is a unit test, which chooses its own sizes"
    if (
        function.kind == "host"
        and function.template
        and (function.static or (definition.node is function and is_private(definition)))
        and function.name not in definition.unit.registered
        and not (graph.callers.get(definition) or instantiation)
    ):
        return f"nothing instantiates `{function.name}`"
    if any(m.models.is_a("image_types", dump.text(parameter.type.base)) for parameter in function.parameters):
        return "its sizes are tied to an image, which the device keeps small"
    tester = graph.below_tests_of_32_bits.get(definition)
    return f"`{ir.declared_name(tester.node)}` leads here and tests for 32 bits" if tester else ""


def _limits_something(models: Models, node: ir.Node) -> bool:
    if isinstance(node, ir.Name):
        return node.parts[-1] in ("min", "clamp")
    if not isinstance(node, ir.Binary) or node.op not in (*_ORDERINGS, "==", "!="):
        return False
    if any(models.is_a("ranks_and_axes", dump.text(side)) for side in (node.left, node.right)):
        return False
    numbers = [side.value for side in (node.left, node.right) if isinstance(side, ir.Number)]
    return max(numbers) > 1 if numbers else node.op in _ORDERINGS


def _sets_a_ceiling(models: Models, node: ir.Node) -> bool:
    """It compares or clamps with a constant that could be one. Between two sizes, both can still grow."""
    is_a_clamp = isinstance(node, ir.Call) and _limits_something(models, node.callee)
    if not (is_a_clamp or (isinstance(node, ir.Binary) and node.op in _ORDERINGS and _limits_something(models, node))):
        return False
    return any(
        (isinstance(part, ir.Number) and part.value >= _LOWEST_CEILING)
        or (isinstance(part, ir.Binary) and part.op == "<<" and isinstance(part.left, ir.Number))
        or (isinstance(part, ir.Name) and _CONSTANT.fullmatch(part.parts[-1]))
        for part in ir.walk(node)
    )


def _could_bound(caller: Definition, callee: str) -> bool:
    """It sets a ceiling for some number, a loop's counter aside, or passes a constant."""
    for function in functions_of(caller.node):
        if not function.body or (
            caller.node is not function and caller.unit.code.find(callee, function.lo, function.hi) < 0
        ):
            continue
        nodes = ir.walk(function.body)
        counters = {node.condition for node in nodes if isinstance(node, ir.Loop)}
        calls = (
            n
            for n in nodes
            if isinstance(n, ir.Call) and isinstance(n.callee, ir.Name) and n.callee.parts[-1] == callee
        )
        if any(isinstance(argument, ir.Number) and argument.value > 1 for call in calls for argument in call.arguments):
            return True
        if any(_sets_a_ceiling(caller.unit.index.models, node) for node in nodes if node not in counters):
            return True
    return False


def _is_bound_through_checks(definition: Definition, name: str) -> bool:
    """The bindings name it only within lambdas that compare or clamp some number."""
    index, checked, named = definition.unit.index, 0, 0
    for unit in map(index.unit, index.mentioning(name, definition.unit.path)):
        index.reads.files.add(unit.path)
        index.reads.traced.add(name)
        for chunk in unit.bindings if name in unit.registered else ():
            named += len(re.findall(rf'(?<![\w"]){name}\b', unit.code[chunk.start : chunk.stop]))
            has_lambdas = "](" in unit.code[chunk.start : chunk.stop]
            functions = (f for item in unit.readable_definitions(chunk) for f in functions_of(item.node))
            nodes = (node for f in functions if f.body for node in ir.walk(f.body)) if has_lambdas else ()
            for body in (node.function.body for node in nodes if isinstance(node, ir.Lambda)):
                inside = ir.walk(body) if body else []
                if any(_limits_something(index.models, node) for node in inside):
                    checked += sum(isinstance(node, ir.Name) and node.parts[-1] == name for node in inside)
    return 0 < named <= checked


def _bounding_caller(task: Task, definition: Definition) -> Definition | None:
    """Among the callers that were not followed. Wrappers, registries and autograd functions mostly check nothing.

    Far from the launch, some caller always limits something, so there only a test for 32 bits counts.
    """
    graph, distances = task.graph, {definition: 0}
    queue = [definition]
    for callee in queue:
        further = further_callers(task.unit, callee) if callee in graph.cut_off else []
        for caller in (*graph.callers.get(callee, ()), *further):
            if caller not in distances:
                distances[caller] = distances[callee] + 1
                if caller.unit.tests_for_32_bits(caller.chunk.start, caller.chunk.stop) or (
                    distances[caller] <= _FURTHEST_CEILING and _could_bound(caller, ir.declared_name(callee.node))
                ):
                    return caller
                queue.append(caller)
    return None


def _is_installed(index: Index, path: str) -> bool:
    """An `include` folder is for the tree's users, unless it lies among the sources of an extension."""
    above, found, _ = index.project.relative(path).rpartition("include/")
    return bool(found) and not index.models.is_a("extension_sources", above)


def _is_used(definition: Definition, name: str) -> bool:
    """Whether anything but its own declarations and tests names it, or a header offers it to the tree's users."""
    index = definition.unit.index
    ours = index.declaring(definition.unit.path, name)
    for path in index.mentioning(name, definition.unit.path):
        unit = index.unit(path)
        index.reads.files.add(path)
        index.reads.traced.add(name)
        theirs = index.declaring(path, name)
        if (
            theirs
            and theirs.isdisjoint(ours)
            and any(not other.endswith(UNIT_SUFFIXES) for other in theirs)
            and len(ours) > 1
        ):
            continue  # it sees another function of that name, as in a second copy of a library
        if is_test(unit) and not is_test(definition.unit):
            continue
        if (_is_installed(index, path) and not path.endswith(UNIT_SUFFIXES)) or any(
            name in m.body for ms in unit.preprocessed.macros.values() for m in ms
        ):
            return True
        own = unit.chunks_by_name.get(name, ())
        for chunk in unit.chunks:
            declares = chunk in own and chunk.kind in ("function", "declaration")
            instantiates = unit.code.startswith("template", chunk.start) and chunk.kind == "declaration"
            if (
                not (declares or instantiates)
                and unit.code.find(name, chunk.start, chunk.stop) >= 0
                and name in unit.words(chunk)
            ):
                return True
    return False


def _is_never_compiled(unit: Unit) -> bool:
    """Unless by a source file that the build generates."""
    index = unit.index
    is_a_private_header = not (unit.path.endswith(UNIT_SUFFIXES) or _is_installed(index, unit.path))
    return is_a_private_header and bool(index.declared_ways_in) and index.includer(unit) is None


def why_doubtful(task: Task, definition: Definition, function: ir.Function, instantiated: bool) -> str:
    graph = task.graph
    if definition in graph.ways_in or (function.kind == "host" and function.name in definition.unit.registered):
        is_wrapped = _is_bound_through_checks(definition, function.name)
        return f"the lambda that binds `{function.name}` may bound its sizes" if is_wrapped else ""
    if _is_never_compiled(definition.unit):
        return f"no source file includes `{os.path.basename(definition.unit.path)}`"
    if graph.callers.get(definition) or definition in graph.cut_off:
        if function.kind != "host":
            return f"the calls of `{function.name}` could not be followed"
        caller = _bounding_caller(task, definition)
        return f"`{ir.declared_name(caller.node)}` leads here, and may bound its sizes" if caller else ""
    if function.kind != "host":
        return ""
    if function.template and not instantiated:
        return f"nothing in the tree instantiates `{function.name}`"
    return _unreached(function) if _is_unreached(definition, function) else ""


def _unreached(function: ir.Function) -> str:
    return f"none of the tree's ways in reaches `{function.name}`"


def _is_unreached(definition: Definition, function: ir.Function) -> bool:
    declared = definition.unit.index.declared_ways_in
    is_plain = definition.node is function and not function.qualifier and function.name in definition.chunk.names[-1:]
    return bool(declared and is_plain and function.name != "main") and not _is_used(definition, function.name)


def _is_exported(definition: Definition, name: str) -> bool:
    index = definition.unit.index
    units = map(index.unit, index.mentioning(name, definition.unit.path))
    return any(_EXPORT.search(unit.source.text) for unit in units)


def _is_an_unused_class(definition: Definition, owner: str) -> bool:
    """Nothing names it but its own definition and those of its methods."""
    index, is_defined = definition.unit.index, False
    for path in index.mentioning(owner, definition.unit.path):
        index.reads.files.add(path)
        index.reads.traced.add(owner)
        unit = index.unit(path)
        if _is_installed(index, path) or any(owner in m.body for ms in unit.preprocessed.macros.values() for m in ms):
            return False
        for chunk in (chunk for chunk in unit.chunks if owner in unit.words(chunk)):
            nodes = [item.node for item in unit.readable_definitions(chunk)]
            defines = chunk.kind == "record" and [*map(ir.declared_name, nodes)] == [owner]
            is_a_method = nodes and all(isinstance(n, ir.Function) and owner in n.qualifier[-1:] for n in nodes)
            if not (defines or is_a_method):
                return False
            is_defined |= defines
    return is_defined


def _is_an_uncalled_method(definition: Definition, function: ir.Function) -> bool:
    """Its class is unused, or every mention of its name declares it, and none as one that a base class could call."""
    index, name = definition.unit.index, function.name
    owner = function.qualifier[-1] if function.qualifier else ir.declared_name(definition.node)
    if owner.isidentifier() and _is_an_unused_class(definition, owner):
        return True
    if name == owner or not name.isidentifier():
        return False
    mention = re.compile(rf"\b{name}\b")
    declaration = re.compile(rf"[^=(.]*[\w>*&]\s+[*&]?(?:\w+(?:<[^()]*>)?::)*{name}\s*\(")
    for path in index.mentioning(name, definition.unit.path):
        index.reads.files.add(path)
        index.reads.traced.add(name)
        unit = index.unit(path)
        if _is_installed(index, path) or any(name in m.body for ms in unit.preprocessed.macros.values() for m in ms):
            return False
        statements = (text for text in re.split("[;{}]", unit.code) if mention.search(text))
        if any(not declaration.match(text) or _CALLED_FROM_ELSEWHERE.search(text) for text in statements):
            return False
    return True


def why_dead(task: Task, definition: Definition, function: ir.Function) -> str:
    """An extension is entered through its bindings, and through what it exports."""
    unit, graph = definition.unit, task.graph
    is_method = definition.node is not function or bool(function.qualifier)
    has_callers = graph.callers.get(definition) or definition in graph.cut_off or definition in graph.ways_in
    if (has_callers and not is_method) or unit.index.declared_ways_in != "bindings":
        return ""
    is_an_included_helper = function.kind != "kernel" and unit.index.includer(unit) is not None
    if function.kind != "host" and is_compiled_at_run_time(unit) and not is_an_included_helper:
        return ""
    is_unreached = _is_an_uncalled_method if is_method else _is_unreached
    return (
        _unreached(function)
        if is_unreached(definition, function) and not _is_exported(definition, function.name)
        else ""
    )
