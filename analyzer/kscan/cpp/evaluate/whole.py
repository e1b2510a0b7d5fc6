"""Follow one way in through every file that it reaches. A scan instead follows every way into one file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from kscan.cpp.evaluate import entries
from kscan.cpp.index.callers import functions_of
from kscan.cpp.index.lookup import Index
from kscan.cpp.machine.task import Task
from kscan.symbolic.observations import Observations


class Follower:
    """For one target."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._task_of = cache(lambda path: entries.new_task(index.unit(path), {}))

    def runs(self, path: str, name: str, files: Sequence[str]) -> Iterator[Observations]:
        """`files` are those that it is known to reach. Their call graphs say where its dispatch stubs lead."""
        tasks = [self._task_of(file) for file in files]
        found = {
            (function.lo, function.name): (definition, function)
            for task in tasks
            for definition in task.graph.callers
            for function in (functions_of(definition.node) if definition.unit.path == path else ())
            if function.name == name and function.kind == "host"
        }
        for definition, function in found.values():
            whole = Task(tasks[0].unit, tasks[0].graph, {}, tasks[0].chunks, is_whole=True)
            for task in tasks:
                whole.relevant |= task.relevant
                whole.graph.aliases |= task.graph.aliases
            for m, _ in entries.run_from(whole, definition, function):
                m.seen.platforms = (self._index.platform,)
                if whole.coverage.cut_short.get(function) is function:
                    m.seen.left_out.append((m.path.since()[0], "it has too many variants or steps to evaluate"))
                else:
                    m.seen.end = m.path
                yield m.seen
