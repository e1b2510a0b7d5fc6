"""How large things usually are, going by their names and places. A fault that needs more is of low confidence."""

from __future__ import annotations

from functools import reduce

from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Number
from kscan.symbolic import shapes, terms
from kscan.symbolic.integers import INT32, INT64
from kscan.symbolic.observations import Launch
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Shape, Value

_MOST = {"short_axes": 8192, "feature_widths": (1 << 18) - 1}
_FEWEST_FEATURES = 32
_LONGEST_INNERMOST = (1 << 20) - 1


def _usually(m: Machine, condition: Term) -> None:
    is_known = (condition.args[0] if condition.op == "not" else condition).stated
    if not is_known or all(fact.condition is not condition for fact in m.path.since()):
        m.assume(condition, "usual")


def most(m: Machine, name: str) -> int | None:
    return m.models.limits(name).usual or next((n for group, n in _MOST.items() if m.models.is_a(group, name)), None)


def _grows_with_the_batch(m: Machine, term: Term) -> bool:
    """As `numel // size` and `tokens * heads` do, whatever they are called."""
    if any(part.op == "extents" for part in terms.parts(term)):
        return True
    places = [m.seen.shapes[factor] for factor in terms.factors(term) if factor in m.seen.shapes]
    return len(places) > 1 and any(axis == 0 for _, _, axis in places)


def name(m: Machine, variable: str, value: Value) -> None:
    """A variable or a parameter gets a value."""
    if not isinstance(value, Number) or not value.term.mask or value.term.varying or value.term.high <= 1:
        return
    m.name_size(variable, Int(value.term, INT64))
    limits, term, usual = m.models.limits(variable), value.term, most(m, variable)
    if limits.stated is not None:
        m.assume(terms.at_most(term, terms.const(limits.stated)))
    if usual is not None and not _grows_with_the_batch(m, term):
        _usually(m, terms.at_most(term, terms.const(usual)))
        is_size = term.op == "pick" or getattr(term, "kind", "") in terms.GROWING
        if is_size and (limits.least or m.models.is_a("feature_widths", variable)):
            m.feature_counts[term] = limits.least or _FEWEST_FEATURES


def widen_features(m: Machine) -> None:
    """A token has more than a few. The search drops this if a check forbids it, so it comes after them all."""
    for term, least in m.feature_counts.items():
        m.assume(terms.at_most(terms.const(least), term), "implied", certain=False)


def with_busy_programs(path: Path, launch: Launch) -> Path:
    """Two billion programs with next to nothing to do take a degenerate shape, unless there is one for each element."""
    count = launch.grid[0]
    sizes = [buffer.shape.numel for buffer in launch.buffers if buffer.shape and buffer.shape.numel.mask & count.mask]
    if count.high <= INT32.maximum or all(size is count for size in sizes):
        return path
    enough = (terms.at_most(terms.mul(count, terms.const(_FEWEST_FEATURES)), size) for size in sizes)
    return Path(path, reduce(terms.either, enough, terms.at_most(count, terms.const(INT32.maximum))), "usual")


def limit_innermost(m: Machine, shape: Shape) -> None:
    """The last of several axes counts features or words, and not a whole batch."""
    last = shapes.extent(shape, terms.sub(shape.rank, terms.ONE))
    if (last.args[-1] if last.op == "pick" else last) in m.seen.shapes:
        is_short = terms.at_most(last, terms.const(_LONGEST_INNERMOST))
        _usually(m, terms.either(terms.less(shape.rank, terms.const(2)), is_short))
