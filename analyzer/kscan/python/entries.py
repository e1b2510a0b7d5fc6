"""Choose where to start evaluating, so that each kernel and launch of a file is reached from the host.

The highest callers go first. What they leave out is evaluated by itself.
"""

from __future__ import annotations

from msgspec import Struct

from kscan.python.evaluator import Evaluator
from kscan.python.limiting import add_limiting_callers
from kscan.python.machine.machine import Task
from kscan.python.run import entry_points
from kscan.python.source.callers import Callers
from kscan.python.source.module import Function
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Observations
from kscan.symbolic.state import OutOfSteps


class _Name(Struct, eq=False):
    lo: int
    hi: int


class Plan:
    def __init__(self, task: Task, platforms: tuple[str, ...]) -> None:
        self.task, self._platforms = task, platforms
        self.callers = Callers(task.index, task.models, task.module)
        add_limiting_callers(task, self.callers)
        self.runs: list[Observations] = []
        self.ran_out = False  # of steps, in some run
        self._entered: set[Function] = set()
        task.leads = set(self.callers.of)

    def _enter(self, function: Function, stands_in: bool = False, is_whole: bool = False) -> None:
        m = Evaluator(self.task, function)
        m.is_whole = is_whole
        if not self.task.index.is_jit(function):
            module = function.module
            name = max(module.code.find(function.name, function.lo, function.hi), function.lo)
            m.seen.site = Location(module, _Name(name, name + len(function.name)), function)
            m.seen.is_way_in = stands_in or not self.callers.of[function]
        m.seen.platforms, m.seen.stands_in = self._platforms, stands_in
        self.runs.append(m.seen)
        self._entered.add(function)
        try:
            entry_points.start(m, self.callers, function)
            m.seen.end = m.path
        except OutOfSteps:
            self.ran_out = True
            m.seen.left_out.append((m.path.since()[0], "it has too many variants or steps to evaluate"))

    def follow(self, path: str, name: str) -> list[Observations]:
        """One way in, through every file that it reaches."""
        for function in self.callers.heights:
            if function.module.path == path and function.name == name.removesuffix(".apply"):
                self._enter(function, is_whole=True)
        return self.runs

    def is_done(self, launcher: Function) -> bool:
        return bool(self.task.visited[launcher]) and self.task.reached.issuperset(launcher.launches)

    def _has_other_ways_in(self, launcher: Function) -> bool:
        """Any file may import a public function, and then its neighbours' checks do not hold."""
        if launcher.owner:
            return self.callers.autograd_class(launcher) is None
        holders = self.task.index.mentioning(launcher.name, launcher.module.path)
        return not launcher.parent and (launcher.name[0] != "_" or any(p != launcher.module.path for p in holders))

    def evaluate(self) -> None:
        callers, heights = self.callers, self.callers.heights
        hosts = sorted(heights, key=lambda function: (bool(callers.of[function]), -heights[function]))
        for function in hosts:
            if not all(map(self.is_done, callers.launchers_below(function))) or not (
                heights[function] or callers.of[function]
            ):
                self._enter(function)
        for function in sorted(callers.device, key=callers.is_helper):
            for start in (*callers.kernels_above(function)[:1], function):
                if not self.task.visited[function]:
                    self._enter(start)
        for function in hosts:
            is_launcher = not heights[function] and not function.is_class
            if is_launcher and function not in self._entered and self._has_other_ways_in(function):
                self._enter(function, stands_in=True)

    def kernels(self) -> list[Function]:
        """Not the helpers: those that other device code calls, or that never ask which program they are."""
        return [
            function
            for function in self.callers.device
            if function in self.task.launched
            or (not self.callers.is_helper(function) and "program_id" in function.code)
        ]
