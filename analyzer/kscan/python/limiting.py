"""Whether a launcher is only ever called with sizes that its callers in other files have limited.

Most callers pass their tensors on unchecked, and know less of them than the launcher's own arguments do. One such
caller is enough to make the launcher a way in, so callers are tried one by one, as far as the call.
"""

from __future__ import annotations

import itertools
from contextlib import suppress
from functools import reduce
from operator import or_

from kscan.python.evaluator import Evaluator
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine, Task
from kscan.python.machine.values import Arguments, Dims, Free, Number, Tensor
from kscan.python.run import entry_points
from kscan.python.source import users
from kscan.python.source.callers import Callers
from kscan.python.source.module import Function
from kscan.symbolic import budgets, terms
from kscan.symbolic.state import OutOfSteps
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Shape, Value

Chain = tuple[Function, ...]  # a function, its caller, and so on


def _upper_bounded(condition: Term) -> int:
    """The mask of what it compares with a constant from below."""
    if condition.op in ("and", "or"):
        return _upper_bounded(condition.args[0]) | _upper_bounded(condition.args[1])
    is_negated = condition.op == "not"
    comparison = condition.args[0] if is_negated else condition
    if comparison.op != "<":
        return 0
    size, bound = comparison.args[::-1] if is_negated else comparison.args
    return size.mask if bound.op == "const" and bound.low > terms.MAX_RANK else 0


def _is_a_piece(value: Value) -> bool:
    """Its size is the smaller of two, as that of a slice is."""
    if isinstance(value, Free):
        return value.tensor is not None and _is_a_piece(value.tensor)
    shape = value.shape.value if isinstance(value, Tensor) else value.shape if isinstance(value, Dims) else None
    sizes = shape.dims if isinstance(shape, Shape) else (value.term,) if isinstance(value, Number) else ()
    return any(part.op == "min" for size in sizes for part in terms.parts(size))


def _is_limited(m: Machine, args: Arguments) -> bool:
    values = (*args.positional, *args.keywords.values())
    sizes = reduce(or_, map(convert.size_mask, values), 0)
    facts = (fact for fact in m.path.since() if fact.kind in ("check", "branch"))
    return any(_upper_bounded(fact.condition) & sizes for fact in facts) or any(map(_is_a_piece, values))


def _limits(task: Task, callers: Callers, chain: Chain) -> bool:
    """Whether each call of the first function that the last leads to is limited. False if it leads to none."""
    trial = Task(task.index, task.models, task.module)
    trial.leads = set(chain)
    m, outcomes = Evaluator(trial, chain[-1]), []
    m.quiet = True
    m.stop_at = callers.forward(chain[0]) or chain[0], lambda args: outcomes.append(_is_limited(m, args))
    with suppress(OutOfSteps):
        entry_points.start(m, callers, chain[-1])
        return bool(outcomes) and all(outcomes)
    return False


def _limited_chains(task: Task, callers: Callers, chain: Chain) -> list[Chain]:
    """Those that end at a limit, or none if any way in has none."""
    index, function, found = task.index, chain[-1], list[Chain]()
    if function.owner or len(chain) > budgets.HOST_HOPS or users.is_public(index, function):
        return []
    above = itertools.chain(users.nearby(index, function), users.elsewhere(index, function))
    for caller in itertools.filterfalse(callers.is_driver, above):
        longer = (*chain, callers.autograd_class(caller) or caller)
        if caller in chain or caller.only_forwards or (caller.parent and not caller.owner):
            return []
        if not (chains := [longer] if _limits(task, callers, longer) else _limited_chains(task, callers, longer)):
            return []
        found += chains
    return found if found and not users.escapes(index, function) else []


def add_limiting_callers(task: Task, callers: Callers) -> None:
    tops = [function for function in callers.heights if not callers.of[function]]
    for top in tops:
        for chain in _limited_chains(task, callers, (top,)):
            callers.extend(chain)
