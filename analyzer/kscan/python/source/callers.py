"""The functions that lead to a file's kernels and launches.

From a kernel, the search goes to the kernels that call it and the functions that launch it, in any file. From a
launcher it goes on to its callers in the same file, whose checks count. `limiting` adds those in other files.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from kscan.models import Models
from kscan.python.source import users
from kscan.python.source.index import Index
from kscan.python.source.module import Function, Module
from kscan.symbolic import budgets

_HIGHEST = 3  # calls above a launch
_MOST_FUNCTIONS = 200
_LAUNCH = re.compile(r"\]\s*\(|\.run\(")


class Callers:
    def __init__(self, index: Index, models: Models, module: Module) -> None:
        self._index, self._models = index, models
        self.device = [function for function in module.functions if index.is_jit(function)]
        self.of: dict[Function, list[Function]] = {}
        self.heights: dict[Function, int] = {}  # of the host's functions, in calls above a launch
        self.cut_off: set[Function] = set()  # device code with more users than were taken
        for function in self.device:
            self._climb_from_device(function)
        for function in module.functions:
            is_new = function not in self.of and not function.is_class
            if is_new and _LAUNCH.search(function.code) and not self.is_driver(function):
                self._climb(function, 0)

    def is_driver(self, function: Function) -> bool:
        while function.parent and not function.parent.is_class:
            function = function.parent
        return self._models.is_a("python_drivers", function.name)

    def _nearby(self, function: Function) -> list[Function]:
        return [user for user in users.nearby(self._index, function) if not self.is_driver(user)]

    def _elsewhere(self, function: Function) -> list[Function]:
        found = list(islice(users.elsewhere(self._index, function), budgets.CALLERS_PER_FUNCTION + 1))
        if len(found) > budgets.CALLERS_PER_FUNCTION:
            self.cut_off.add(function)
        return found[: budgets.CALLERS_PER_FUNCTION]

    def _climb_from_device(self, function: Function) -> None:
        if function in self.of:
            return
        found = self.of[function] = self._nearby(function)
        if not found or re.search("[*+]", function.code):  # else no other caller has anything to show
            found += self._elsewhere(function)
        for user in found:
            if self._index.is_jit(user):
                self._climb_from_device(user)
            else:
                self._climb(user, 0)

    def autograd_class(self, function: Function) -> Function | None:
        """Of a forward or backward pass."""
        owner = function.owner
        is_pass = function.name in ("forward", "backward") and owner is not None and self._index.is_autograd(owner)
        return owner if is_pass else None

    def forward(self, owner: Function) -> Function | None:
        found = self._index.attribute(owner, "forward") if owner.is_class else None
        return found if isinstance(found, Function) else None

    def _hands_on_a_kernel(self, function: Function) -> bool:
        return not (function.is_class or _LAUNCH.search(function.code)) and "return " in function.code

    def _is_worth_following(self, caller: Function, function: Function) -> bool:
        """A module's method knows less of its tensors than a public function's own arguments do."""
        if caller.owner is function or caller.only_forwards or self._index.is_jit(caller):
            return False
        is_public = not function.name.startswith("_") and not function.owner
        return not is_public or not caller.owner or self.autograd_class(caller) is not None

    def _climb(self, function: Function, height: int) -> None:
        if function in self.of:
            return
        self.heights[function] = height
        found = self.of[function] = []
        if owner := self.autograd_class(function):
            found.append(owner)
            self.of.setdefault(self.forward(owner) or function, [owner])
        elif function.parent and not function.owner:
            found.append(function.parent)
        elif not height and self._hands_on_a_kernel(function) and len(self.heights) < _MOST_FUNCTIONS:
            found += [*self._nearby(function), *self._elsewhere(function)]
            height -= 1
        elif height < _HIGHEST or function.is_class:
            found += [user for user in self._nearby(function) if self._is_worth_following(user, function)]
        for caller in found:
            self._climb(caller, height + 1)

    def extend(self, chain: Sequence[Function]) -> None:
        """Each function of the chain is called by the next."""
        for callee, caller in pairwise(chain):
            self.of[callee] += [caller] * (caller not in self.of[callee])
            self.of.setdefault(caller, [])
            self.heights.setdefault(caller, self.heights[callee] + 1)
            if forward := self.forward(caller):
                self.of.setdefault(forward, [caller])

    def is_helper(self, function: Function) -> bool:
        return any(map(self._index.is_jit, self.of[function]))

    def kernels_above(self, helper: Function) -> list[Function]:
        found = [helper]
        for each in found:
            found += [user for user in self.of[each] if user not in self.heights and user not in found]
        return [each for each in found[1:] if not self.is_helper(each)]

    def launchers_below(self, function: Function) -> list[Function]:
        """Itself, if it launches, and those that it calls which do."""
        found = [function]
        for each in found:
            found += [callee for callee in self.heights if each in self.of[callee] and callee not in found]
        return [each for each in found if self.heights[each] == 0 and not each.is_class]
