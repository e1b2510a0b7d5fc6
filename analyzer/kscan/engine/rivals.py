"""The other callers of the launchers that changed code calls.

A scan follows only some of a launcher's callers, so a changed one may be passed over among many. With its rivals left
out, it is the one that is followed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kscan.cpp.frontend.outline import Chunk
from kscan.engine.calls import Call, Calls, spread, takes_a_functor

# With fewer, a scan judges every caller.
_FEWEST_RIVALS = 6
_FEWEST_RIVALS_IN_OTHER_FILES = 3
_LEVELS_ABOVE = 3


class Rivals(NamedTuple):
    code: dict[str, list[str]]  # the source of each, by file
    files: set[str]  # where the calls that have rivals lead
    passed: set[str]  # the functions on the way; a finding that starts at one did not come from the changed code


def find_rivals(graph: Calls, calls: Sequence[Call], changed: set[Chunk]) -> Rivals:
    to_a_launch = spread((call.callee for call in calls if graph.launches(call.home, call.callee)), calls, upwards=True)
    reached = spread(changed, calls)
    direct = [call for call in calls if not takes_a_functor(call.home, call.callee)]
    on_route = spread(changed, direct)
    route = {call.name: call for call in direct if call.caller in on_route and call.callee in to_a_launch}
    crowds = {}
    for name, call in route.items():
        others = [(unit, chunk) for unit, chunk in graph.users(name) if chunk not in reached]
        foreign = sum(unit is not call.home for unit, _ in others)
        if len(others) >= _FEWEST_RIVALS or foreign >= _FEWEST_RIVALS_IN_OTHER_FILES:
            crowds[name] = others
    # A caller of the changed code stays, since it may hold the guard that protects it.
    above = _callers(graph, changed & to_a_launch) if crowds else set()
    code = defaultdict(list)
    for others in crowds.values():
        for unit, chunk in others:
            if chunk not in above:
                code[unit.path].append(unit.source.text[chunk.start : chunk.stop])
    if not code:
        return Rivals({}, set(), set())
    behind = spread((call.callee for call in direct if call.name in crowds), direct)
    files = {call.home.path for call in direct if call.callee in behind}
    return Rivals(dict(code), files, _names(reached) - _names(changed))


def _callers(graph: Calls, chunks: set[Chunk]) -> set[Chunk]:
    found: set[Chunk] = set()
    for _ in range(_LEVELS_ABOVE):
        chunks = {chunk for name in _names(chunks) for _, chunk in graph.users(name)} - found
        found |= chunks
    return found


def _names(chunks: set[Chunk]) -> set[str]:
    return {name for chunk in chunks for name in chunk.names[-1:]}
