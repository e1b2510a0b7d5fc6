"""What all the evaluations for one file share."""

from __future__ import annotations

from msgspec import Struct

from kscan.cpp.index.callers import CallGraph
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.locations import Function
from kscan.symbolic.types import Type


class LoopSummary(Struct, eq=False):
    updates: dict[str, list[ir.Assign]]
    changing: set[str]  # assigned or declared in the loop
    returns: bool  # an element of some table


class Task(Struct, eq=False):
    unit: Unit
    graph: CallGraph
    known_types: dict[str, Type]  # from libclang
    visited: set[ir.Function] = set()
    finished: set[ir.Function] = set()
    launched: set[ir.Function] = set()
    sized: dict[Function, bool] = {}  # of kernels and launchers: whether the input had a part in some launch
    relevant: dict[ir.Function, Definition] = {}  # those that lead to the file
    relevant_by_name: dict[str, list[Definition]] = {}
    switched_off: set[str] = set()  # kernels with a launch that a constant of the host code rules out
    settled: set[tuple[str, int]] = set()  # evaluated for another target, to the same result
    compared: set[int] = set()  # the places for which a run for another target is due
    found_hazards: bool = False  # some run has met a hazard or a launch in the file
    steps: int = 0
    foreign_steps: int = 0  # spent on entry points in other files
    definitions: dict[object, list[Definition]] = {}  # of names, by where they were looked up
    # What the syntax alone says.
    loops: dict[ir.Node, LoopSummary] = {}
    addresses_memory: dict[ir.Function, bool] = {}
    never_returns: dict[ir.Function, bool] = {}
