"""Choose where to start evaluating, so that each kernel and launch of a file is reached from the host.

From a kernel, the search goes to the kernels that call it and the functions that launch it, in any file. From a
launcher it goes on to its callers in the same file, whose checks count. What those leave out is evaluated by itself.
"""

from __future__ import annotations

import ast
import re
from itertools import islice

from kscan.python.evaluator import Evaluator
from kscan.python.machine.machine import Task
from kscan.python.machine.values import Instance, Routine
from kscan.python.run import calls, entry_values, launches
from kscan.python.source import users
from kscan.python.source.module import Function
from kscan.symbolic.observations import Observations
from kscan.symbolic.state import OutOfSteps

_MOST_USERS_ELSEWHERE = 3
_MOST_LEADS = 200
_HIGHEST = 3  # calls above a launch
_LAUNCH = re.compile(r"\]\s*\(|\.run\(")


def _launches(function: Function) -> list[ast.Call]:
    calls_ = (node for node in ast.walk(function.tree) if isinstance(node, ast.Call))
    return [call for call in calls_ if isinstance(call.func, ast.Subscript)]


class Plan:
    def __init__(self, task: Task, platforms: tuple[str, ...]) -> None:
        self.task, self.index, self.platforms = task, task.index, platforms
        self.device = [function for function in task.module.functions if self.index.is_jit(function)]
        self.callers: dict[Function, list[Function]] = {}
        self.heights: dict[Function, int] = {}  # of the host's functions, in calls above a launch
        self.runs: list[Observations] = []
        self.unfinished: list[Function] = []
        for function in self.device:
            self._climb_from_device(function)
        for function in task.module.functions:
            if function not in self.callers and not function.is_class and self._may_launch(function):
                self._climb(function, 0)
        task.leads = set(self.callers)

    def _may_launch(self, function: Function) -> bool:
        return _LAUNCH.search(function.code) is not None and not self._is_driver(function)

    def _is_driver(self, function: Function) -> bool:
        outermost = function
        while outermost.parent and not outermost.parent.is_class:
            outermost = outermost.parent
        return self.task.models.is_a("python_drivers", outermost.name)

    def _climb_from_device(self, function: Function) -> None:
        if function in self.callers:
            return
        found = self.callers[function] = [u for u in users.nearby(self.index, function) if not self._is_driver(u)]
        if "*" in function.code or not found:  # else it has nothing to show under another caller
            found += islice(users.elsewhere(self.index, self.task.models, function), _MOST_USERS_ELSEWHERE)
        for user in found:
            if self.index.is_jit(user):
                self._climb_from_device(user)
            else:
                self._climb(user, 0)

    def _autograd_class(self, function: Function) -> Function | None:
        owner = function.owner
        is_pass = function.name in ("forward", "backward") and owner is not None and self.index.is_autograd(owner)
        return owner if is_pass else None

    def _climb(self, function: Function, height: int) -> None:
        if function in self.callers:
            return
        self.heights[function] = height
        found = self.callers[function] = []
        if owner := self._autograd_class(function):
            found.append(owner)
            self.callers.setdefault(self._forward(owner) or function, [owner])
        elif function.parent and not function.owner:
            found.append(function.parent)
        elif not height and not _LAUNCH.search(function.code) and self._hands_on_a_kernel(function):
            elsewhere = users.elsewhere(self.index, self.task.models, function)
            found += [*users.nearby(self.index, function), *islice(elsewhere, _MOST_USERS_ELSEWHERE)]
            height -= 1
        elif height < _HIGHEST or function.is_class:
            # A module's method knows less of its tensors than a public function's own arguments do.
            is_public = not function.name.startswith("_") and not function.owner
            nearby = (user for user in users.nearby(self.index, function) if not self._is_driver(user))
            nearby = (user for user in nearby if user.owner is not function and not self.index.is_jit(user))
            nearby = (user for user in nearby if not user.only_forwards)
            found += [user for user in nearby if not is_public or not user.owner or self._autograd_class(user)]
        for caller in found:
            self._climb(caller, height + 1)

    def _hands_on_a_kernel(self, function: Function) -> bool:
        return not function.is_class and "return " in function.code and len(self.heights) < _MOST_LEADS

    def _forward(self, owner: Function) -> Function | None:
        found = self.index.attribute(owner, "forward")
        return found if isinstance(found, Function) else None

    def _enter(self, function: Function) -> None:
        m = Evaluator(self.task, f"{function.name}.apply" if function.is_class else function.name)
        m.seen.platforms, m.scope.module = self.platforms, function.module
        self.runs.append(m.seen)
        try:
            if self.index.is_jit(function):
                arguments = entry_values.arguments(m, function, "scalar")
                launches.run_alone(m, Routine(function), arguments, called=bool(self.callers[function]))
            elif function.is_class and (forward := self._forward(function)):
                skipped = not isinstance(self.index.attribute(function, "setup_context"), Function)
                calls.apply(m, function, entry_values.arguments(m, forward, "scalar", skipped), None)
            elif not function.is_class:
                owner = function.owner
                has_self = owner is not None and (
                    self._autograd_class(function) or not function.is_decorated("staticmethod")
                )
                bound = (Instance(owner, function.parameters[0].arg),) if has_self and function.parameters else ()
                m.seen.doubt = f"the calls of `{function.name}` could not be followed" * bool(self.callers[function])
                m.call(Routine(function, bound=bound), entry_values.arguments(m, function, "scalar", len(bound)), None)
        except OutOfSteps:
            self.unfinished.append(function)

    def _is_needed(self, function: Function) -> bool:
        """Whether it, or a function that it calls, has a launch that no run has reached."""
        pending, seen = [function], {function}
        for each in pending:
            is_launcher = self.heights.get(each) == 0 and not each.is_class
            if is_launcher and not (self.task.visited[each] and self.task.reached.issuperset(_launches(each))):
                return True
            callees = [callee for callee, callers in self.callers.items() if each in callers and callee not in seen]
            seen.update(callees)
            pending += [callee for callee in callees if callee in self.heights]
        return False

    def evaluate(self) -> None:
        hosts = sorted(self.heights, key=lambda function: (bool(self.callers[function]), -self.heights[function]))
        for function in hosts:
            is_top = not self.callers[function]
            if (is_top and (self.heights[function] == 0 or not self.runs)) or self._is_needed(function):
                self._enter(function)
        # Kernels come before their helpers.
        for function in sorted(self.device, key=lambda each: any(map(self.index.is_jit, self.callers[each]))):
            if not self.task.visited[function]:
                self._enter(function)

    def kernels(self) -> list[Function]:
        """Not the helpers: those that other device code calls, or that never ask which program they are."""
        return [
            function
            for function in self.device
            if function in self.task.launched
            or (not any(map(self.index.is_jit, self.callers[function])) and "program_id" in function.code)
        ]
