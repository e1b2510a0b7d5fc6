"""What all the evaluations for one file share."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from msgspec import Struct, field

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.callers import CallGraph
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.locations import Function, Span
from kscan.symbolic.types import Type

Sizing = Literal["constant", "opaque", "input"]


class LoopSummary(Struct, eq=False):
    updates: dict[str, list[ir.Assign]]
    changing: set[str]  # assigned or declared in the loop
    irregular: set[str]  # updated more than once a trip, or in an inner loop
    conditional: set[str]  # updated on some trips only
    parts: set[tuple[str, str]]  # variables of which a field, or with "" any part, is assigned
    passed: set[str]  # to a call, which may change them
    breaks: bool
    returns: bool  # an element of some table


class Coverage(Struct, eq=False):
    """What was evaluated and what was left out, to tell whether every way into a function was."""

    entered: set[Function] = set()  # run to the end, with arguments as free as any caller's
    missed: set[Function] = set()  # some call or launch of it was not evaluated
    cut_short: dict[Function, Span] = {}  # some part of it was not
    called_by: defaultdict[Function, set[Function]] = field(default_factory=lambda: defaultdict(set))
    called_under: defaultdict[str, set[Function]] = field(default_factory=lambda: defaultdict(set))  # by name
    evaluated: set[tuple[int, int]] = set()  # the spans of the scanned file's operators, variables and launches


class Task(Struct, eq=False):
    unit: Unit
    graph: CallGraph
    known_types: dict[str, Type]  # from libclang
    chunks: list[Chunk]  # of the file, that are to be judged
    is_whole: bool = False  # one entry is followed into every file, and all count as the scanned one
    outermost: Unit | None = None  # a file that includes the header, and sees all that it does
    visited: set[ir.Function] = set()
    finished: set[ir.Function] = set()
    launched: set[ir.Function] = set()
    coverage: Coverage = field(default_factory=Coverage)
    # Of kernels and launchers: the most that is known of the sizes of some launch through them.
    sizes: dict[Function, Sizing] = {}
    arguments: dict[Function, Sizing] = {}  # the same for the arguments of the file's host functions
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
