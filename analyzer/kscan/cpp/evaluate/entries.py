"""Choose where evaluation starts for one file, and run it.

First come the host functions, in any file, that lead to this one and that nothing calls. Whatever
they do not reach is then evaluated on its own, with free arguments.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kscan.cpp.evaluate import reach, start
from kscan.cpp.evaluate.evaluator import Evaluator
from kscan.cpp.index.callers import call_graph, functions_of, is_driver, is_public
from kscan.cpp.index.seeds import seeds
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import Task
from kscan.cpp.resolve import names
from kscan.project.focus import Focus
from kscan.project.root import GPU_SUFFIXES
from kscan.symbolic import budgets
from kscan.symbolic.observations import Hazard, Launch, Observations
from kscan.symbolic.state import OutOfSteps
from kscan.symbolic.types import Type

_LARGE_HOST_FILE = 100_000  # characters; such a file gets the budget of a mere caller
Entry = tuple[Definition, ir.Function]


class Run(NamedTuple):
    seen: Observations
    place: tuple[str, int]  # of the entry point
    varies: bool  # another target may show something else
    again: bool  # and is worth a run of its own


def new_task(unit: Unit, known_types: dict[str, Type], focus: Focus | None = None) -> Task:
    chunks = [chunk for chunk in unit.chunks if focus is None or focus.holds(unit.path, chunk.names)]
    graph = call_graph(unit, seeds(unit, chunks), focus)
    relevant = {function: definition for definition in graph.callers for function in functions_of(definition.node)}
    task = Task(unit, graph, known_types, chunks, relevant=relevant)
    for _ in range(budgets.INCLUDERS):
        task.outermost = unit.index.includer(task.outermost or unit) or task.outermost
    for function, definition in relevant.items():
        if definition.node is function:
            task.relevant_by_name.setdefault(function.name, []).append(definition)
    return task


def callers_first(task: Task) -> list[Entry]:
    order: list[Definition] = []
    seen: set[Definition] = set()

    def visit(definition: Definition) -> None:
        if definition not in seen:
            seen.add(definition)
            for caller in task.graph.callers.get(definition, ()):
                visit(caller)
            order.append(definition)

    for definition in task.graph.callers:
        visit(definition)
    entries = [(definition, function) for definition in order for function in functions_of(definition.node)]
    return sorted(entries, key=lambda entry: ("host", "kernel", "both", "device").index(entry[1].kind))


def evaluate_file(task: Task) -> Iterator[Run]:
    launches_here = (
        task.unit.path.endswith(GPU_SUFFIXES)
        or any(f.kind != "host" for f in task.relevant)
        or len(task.unit.source.text) < _LARGE_HOST_FILE
    )
    for definition, function in callers_first(task):
        place = (definition.unit.path, function.lo)
        reached = function in task.visited or function in task.launched
        if (
            (reached and not _needs_free_arguments(task, definition, function))
            or place in task.settled
            or definition in task.graph.only_called
            or is_driver(definition.unit, function.name, task.unit)
        ):
            continue
        if function.kind == "kernel" and task.settled and not task.unit.depends_on_target(definition.chunk):
            continue  # it was evaluated on its own for the first target
        foreign = definition.unit is not task.unit or not launches_here
        if foreign and not _worth_a_run(task, definition, function):
            continue
        only_calls = definition not in task.graph.seeds and task.steps > budgets.STEPS_FOR_OWN_CALLERS
        if only_calls and not foreign and not _takes_a_new_route(task, definition):
            continue
        is_helper = function.kind in ("device", "both") or (function.kind == "host" and definition.node is not function)
        if task.steps > budgets.STEPS_PER_FILE and is_helper:
            continue
        if not (reached or foreign) and function.template:
            yield from _through_a_caller(task, definition)
        if reached or not (function in task.visited or function in task.launched):
            yield from _runs(task, definition, function, foreign)


def _runs(task: Task, definition: Definition, function: ir.Function, foreign: bool) -> Iterator[Run]:
    only_examples = _has_only_examples(task, function)
    for m, instantiated in run_from(task, definition, function):
        if (m.seen.hazards or m.seen.launches) and not (m.seen.doubt or only_examples):
            m.seen.doubt = reach.why_doubtful(task, definition, function, instantiated)
            m.seen.unlikely = m.seen.unlikely or reach.why_dead(task, definition, function)
        # One caller with many launches must not use up the turn of the next.
        task.foreign_steps += (m.steps - max(m.steps_in_own_kernels - budgets.STEPS_PER_FOREIGN_KERNEL, 0)) * foreign
        task.found_hazards |= _found_hazards(m)
        differences = _differences(m)
        again = bool(differences) and (task.steps < budgets.STEPS_FOR_EVERY_TARGET or not differences <= task.compared)
        task.compared |= differences
        yield Run(m.seen, (definition.unit.path, function.lo), bool(differences), again)


def _through_a_caller(task: Task, template: Definition) -> Iterator[Run]:
    """A caller whose branch to a template was not taken still says what its types are.

    Its arguments are freed, so the run only stands in for the code that was reached before.
    """
    for caller in task.graph.callers[template]:
        function = caller.node
        if caller.unit is not task.unit or not isinstance(function, ir.Function) or function.kind != "host":
            continue
        if function in task.visited and function not in task.coverage.entered:
            known = set(task.visited)
            for run in _runs(task, caller, function, False):
                yield from (run._replace(seen=part, again=False) for part in _split(run.seen, known))


def _split(seen: Observations, known: set[ir.Function]) -> tuple[Observations, Observations]:
    hazards: tuple[list[Hazard], list[Hazard]] = [], []
    launches: tuple[list[Launch], list[Launch]] = [], []
    for hazard in seen.hazards:
        hazards[hazard.site.function in known].append(hazard)
    for launch in seen.launches:
        launches[launch.site is not None and launch.site.function in known].append(launch)
    new = replace(seen, hazards=hazards[False], launches=launches[False])
    return new, replace(seen, hazards=hazards[True], launches=launches[True], stands_in=True)


def _has_only_examples(task: Task, function: ir.Function) -> bool:
    only_main_calls = {caller.name for caller in task.coverage.called_by[function]} == {"main"}
    return only_main_calls or "constant" in (task.sizes.get(function), task.arguments.get(function))


def _needs_free_arguments(task: Task, definition: Definition, function: ir.Function) -> bool:
    """Its callers have shown nothing of its sizes, or only examples of them to a function that anyone may call."""
    if is_public(definition) and (_has_only_examples(task, function) or task.arguments.get(function) == "opaque"):
        return function not in task.coverage.entered
    return task.sizes.get(function) == "opaque" and definition.unit is task.unit


def run_from(task: Task, definition: Definition, function: ir.Function) -> Iterator[tuple[Machine, bool]]:
    """Once for each explicit instantiation that differs in its integer types."""
    coverage = task.coverage
    coverage.cut_short.pop(function, None)
    for arguments in _instantiations(definition, function):
        m = Evaluator(task, names.file_scope(definition), function.name)
        try:
            start.run_entry(m, definition, function, arguments)
        except OutOfSteps:  # what was not reached gets its own turn
            coverage.cut_short.update({running: running for running in (function, *m.callers()) if running.name})
        coverage.entered.add(function)
        task.steps += m.steps
        yield m, arguments is not None


def _found_hazards(m: Machine) -> bool:
    return bool(any(hazard.uses and not hazard.minor for hazard in m.seen.hazards) or m.seen.maxima or _rocm_sites(m))


def _rocm_sites(m: Machine) -> set[int]:
    """Where this run met something in the file that the HIP rules judge."""
    sites = [launch.site for launch in m.seen.launches] + [h.site for h in m.seen.hazards if h.kind == "minmax"]
    return {site.node.lo for site in sites if site and site.unit is m.task.unit}


def _differences(m: Machine) -> set[int]:
    """The places in the file that may come out otherwise for another target."""
    own = {offset for unit, offset in m.varies_by_target if unit is m.task.unit}
    return own | _rocm_sites(m) if m.varies_by_target else own


def _worth_a_run(task: Task, definition: Definition, function: ir.Function) -> bool:
    if not _calls_towards_file(task, definition, function):
        return False
    if _enough_from_other_files(task):
        more = task.found_hazards and task.foreign_steps < budgets.STEPS_FOR_NEW_ROUTES
        return more and _leads_to_a_new_launcher_call(task, definition)
    return task.found_hazards or definition.unit is task.unit or _takes_a_new_route(task, definition)


def _takes_a_new_route(task: Task, entry: Definition) -> bool:
    return not task.graph.seeds.isdisjoint(_not_yet_run(task, entry))


def _leads_to_a_new_launcher_call(task: Task, entry: Definition) -> bool:
    """One caller of a launcher may check or split its input, and the next may not."""
    callers = {caller for launcher in task.graph.launchers for caller in task.graph.callers[launcher]}
    return not (callers | task.graph.seeds).isdisjoint(_not_yet_run(task, entry))


def _not_yet_run(task: Task, entry: Definition) -> list[Definition]:
    """The entry, and what it reaches through functions that have not run yet."""
    reached, seen = [entry], {entry}
    for caller in reached:
        fresh = [callee for callee in task.graph.callees[caller] if callee not in seen]
        seen.update(fresh)
        reached += [callee for callee in fresh if task.visited.isdisjoint(functions_of(callee.node))]
    return reached


def _enough_from_other_files(task: Task) -> bool:
    if task.foreign_steps < budgets.STEPS_FOR_MORE_CALLERS:
        return False
    own = (
        function
        for function, definition in task.relevant.items()
        if definition.unit is task.unit and definition.node is function
    )
    return task.foreign_steps > budgets.STEPS_FOR_FOREIGN_CALLERS or all(function in task.visited for function in own)


def _calls_towards_file(task: Task, definition: Definition, function: ir.Function) -> bool:
    """A struct in another file leads to ours through some of its methods only."""
    if definition.node is function:
        return True
    text = definition.unit.code[function.lo : function.hi]
    callees = (ir.declared_name(callee.node) for callee in task.graph.callees[definition])
    return function.name == "operator()" or any(name in text for name in callees)


def _instantiations(definition: Definition, function: ir.Function) -> list[ir.Name | None]:
    if not function.template or definition.node is not function:
        return [None]
    unit = definition.unit
    chunks = [
        chunk
        for chunk in unit.chunks
        if chunk.kind in ("declaration", "invocation") and function.name in unit.words(chunk)
    ]
    found = [item.node for chunk in chunks[:40] for item in unit.readable_definitions(chunk)]
    listed = [
        node.name
        for node in found
        if isinstance(node, ir.Instantiation) and node.name.parts[-1] == function.name and node.name.arguments[-1]
    ]
    distinct = {
        tuple(re.findall(r"\bu?int(?:32_t|64_t)?\b|\bsize_t", dump.text(name))): name for name in reversed(listed)
    }
    return [*list(distinct.values())[: budgets.INSTANTIATIONS]] if distinct else [None]
