"""The arguments that `autotune` and `heuristics` add to a launch."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from kscan.python.host import sequences
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Arguments, Either, Free, Number, Routine, Scope, Table, Tuner, exact
from kscan.python.source.module import dotted
from kscan.symbolic import terms
from kscan.symbolic.values import Value

Ranges = dict[str, tuple[int, int, int] | None]  # of each setting: its least, its most and its first value


def _configs(m: Machine, value: Value) -> Iterator[Value]:
    if isinstance(value, Either):
        yield from (*_configs(m, value.then), *_configs(m, value.otherwise))
    else:
        yield from sequences.listed(m, value) or (Free(),)


def _ranges(m: Machine, configs: Value) -> Ranges:
    """Empty unless every config is known."""
    found = defaultdict(list)
    for config in _configs(m, configs):
        if not isinstance(config, Table) or config.rest:
            return {}
        for name, value in config.entries.items():
            found[name].append(value.term if isinstance(value, Number) else None)
    return {
        name: (min(t.low for t in known), max(t.high for t in known), known[0].default)
        if len(known) == len(listed)
        else None
        for name, listed in found.items()
        for known in [[term for term in listed if term and term.high <= convert.LARGEST_TILE]]
    }


def tuners(m: Machine, kernel: Routine) -> list[Tuner | Ranges]:
    """Outermost first."""
    function, found = kernel.function, list[Tuner | Ranges]()
    for decorator in function.wrappers:
        if decorator in m.task.tunings:
            found.append(m.task.tunings[decorator])
        elif isinstance(decorator, ast.Call) and not dotted(decorator).endswith("jit"):
            steps = m.steps
            with m.aside(quiet=True), m.within(kernel.closure or Scope(function.module, function.parent)):
                tuner = m.evaluate(decorator)
                if "configs" in (
                    keywords := {keyword.arg: keyword.value for keyword in decorator.keywords}
                ) and not isinstance(tuner, Tuner):
                    tuner = Tuner(m.evaluate(keywords["configs"]))  # a project's own kind of autotune
                if isinstance(tuner, Tuner) and tuner.configs:
                    found.append(m.task.tunings.setdefault(decorator, _ranges(m, tuner.configs)))
                elif isinstance(tuner, Tuner):
                    found.append(tuner)
            m.steps = steps
    return [*(_ranges(m, tuner.configs) if tuner.configs else tuner for tuner in kernel.tuners), *found]


def supplied(tuning: list[Tuner | Ranges]) -> frozenset[str]:
    tables = (each.heuristics if isinstance(each, Tuner) else each for each in tuning)
    return frozenset(
        name for t in tables for name in (t.entries if isinstance(t, Table) else t if isinstance(t, dict) else ())
    )


def _setting(m: Machine, name: str, values: tuple[int, int, int] | None) -> Value:
    """One symbol spans the configs, so what holds for it holds for each."""
    if values is None:
        return Free(name)
    low, high, first = values
    if low == high:
        return exact(terms.const(low))
    symbol = m.symbol(name, "setting", low, high, first)
    m.seen.tuned |= symbol.mask
    return exact(symbol)


def apply(m: Machine, tuning: list[Tuner | Ranges], arguments: Table, node: ast.expr) -> None:
    for each in tuning:
        if isinstance(each, dict):
            arguments.entries.update({n: _setting(m, n, v) for n, v in each.items() if n not in arguments.entries})
        elif isinstance(each.heuristics, Table):
            for name, heuristic in each.heuristics.entries.items():
                arguments.entries[name] = m.call(heuristic, Arguments([arguments]), node)
