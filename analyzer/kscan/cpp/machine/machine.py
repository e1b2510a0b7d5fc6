"""What C++ adds to the state of an evaluation: scopes, frames, and the calls by which its parts recurse.

An interpreter's parts all need each other. Here they import one way, and reach the parts above them
through the abstract methods of `Machine`, which `kscan.cpp.evaluate.evaluator` fills in.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_values import Argument, Meaning, Place, Routine, Scope
from kscan.cpp.machine.frames import Frame, Memo
from kscan.cpp.machine.task import Task
from kscan.symbolic.landings import Landing
from kscan.symbolic.locations import Function, Location, Span
from kscan.symbolic.observations import Activation
from kscan.symbolic.state import State
from kscan.symbolic.terms import Symbol
from kscan.symbolic.types import Type
from kscan.symbolic.values import Buffer, Cell, Object, Pointer, Value


class _Within:
    """As a class, because a generator would cost several times as much, on a hot path."""

    __slots__ = ("machine", "other")

    def __init__(self, machine: Machine, scope: Scope) -> None:
        self.machine, self.other = machine, scope

    def __enter__(self) -> None:
        self.machine.scope, self.other = self.other, self.machine.scope

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.machine.scope = self.other


class Machine(State):
    def __init__(self, task: Task, home: Scope, entry: str) -> None:
        super().__init__(task.unit, task.unit.index.models, entry)
        self.task = task
        self.is_whole = task.is_whole
        self.index = task.unit.index
        self.tables = self.models.tables
        self.entry_unit = home.unit
        self.scope = home
        self.frame: Frame | None = None
        self.memo = Memo()
        self.foreign_depth = 0
        self.lookup_depth = 0
        self.nesting = 0
        self.steps_in_own_kernels = 0
        self.effects = 0  # launches, lambdas, and calls that lead to the scanned file: what no summary holds
        self.launched: set[ir.Function] = set()
        self.loop_depth = 0
        self.stores: list[tuple[Cell, ir.Node]] = []  # inside loops, each with the target as it is written
        self.carried: dict[Cell, Callable[[Value, ir.Assign], Value]] = {}  # what `+=` adds up to in a running sum
        self.spent: Counter[object] = Counter()  # steps, by what they were spent on
        self.fingerprints: set[object] = set()  # of the calls and launches that were evaluated
        self.outputs: dict[int, Value] = {}
        self.varies_by_target: set[tuple[Unit, int]] = set()  # where it ran code that another target has otherwise

    @abstractmethod
    def locate(self, node: ir.Node) -> Place | None:
        """Run a statement, or find the place or value that an expression stands for."""

    def peek(self, node: ir.Node) -> Value:
        """Evaluate without a trace."""
        mark, path, quiet, self.quiet = len(self.journal), self.path, self.quiet, True
        value = self.evaluate(node)
        self.undo(mark)
        self.path, self.quiet, self.alive = path, quiet, True
        return value

    @abstractmethod
    def evaluate(self, node: ir.Node) -> Value: ...

    @abstractmethod
    def lookup(self, name: ir.Name, want_type: bool = False) -> Meaning | None: ...

    @abstractmethod
    def resolve_type(self, node: ir.TypeName) -> Type: ...

    @abstractmethod
    def call(self, callee: Value, args: list[Argument], node: ir.Node) -> Value: ...

    @abstractmethod
    def construct(self, type_: Type, arguments: list[Argument], node: ir.Node, target: Location | None) -> Value: ...

    @abstractmethod
    def call_unfollowed(self, name: str, args: list[Argument], node: ir.Node) -> Value: ...

    @property
    def activation(self) -> Frame | None:
        return self.frame

    @property
    def running(self) -> Frame:
        """For statements, which occur only inside a call."""
        assert self.frame is not None
        return self.frame

    def site(self, node: Span) -> Location:
        return Location(self.scope.unit, node, self.scope.function)

    @property
    def in_scanned_file(self) -> bool:
        return self.scope.unit is self.scanned or self.is_whole

    def statement(self) -> Location | None:
        frame = self.frame
        return Location(frame.scope.unit, frame.statement, frame.scope.function) if frame and frame.statement else None

    def note_evaluated(self, node: ir.Node) -> None:
        if self.scope.unit is self.scanned and not self.quiet:
            self.task.coverage.evaluated.add((node.lo, node.hi))

    def callers(self) -> list[Function]:
        """The functions that are running, innermost first."""
        found = []
        activation: Activation | None = self.frame
        while activation is not None:
            found.append(activation.function)
            activation = activation.caller
        return found

    def within(self, scope: Scope) -> _Within:
        """Look names up in another scope, for the length of a `with`."""
        return _Within(self, scope)

    @contextmanager
    def calling(self, routine: Routine, scope: Scope, values: tuple[Value, ...]) -> Iterator[Frame]:
        caller, landings = self.frame, (Landing(len(self.journal)), Landing(0), Landing(0))
        self.frame = Frame(caller, routine.function, values, self.launch, routine, scope, *landings)
        self.depth += 1
        with self.within(scope):
            yield self.frame
        self.frame = caller
        self.depth -= 1

    def array_behind(self, struct: Object) -> Pointer:
        """A pointer to a struct is taken for that one struct, until the code indexes it."""
        return Pointer(self.memo.arrays.setdefault(id(struct.unset), Buffer(struct.name, struct.type)), struct.type)

    def build_flag(self, condition: str) -> Symbol:
        if condition not in self.seen.build_flags:
            flag = self.seen.build_flags[condition] = self.flag(condition, default=0, key=condition)
            self.seen.not_for_rocm += [flag] if self.models.is_a("other_platforms", condition) else []
        return self.seen.build_flags[condition]


# The function that gives each kind of node its meaning. Each takes its own kind, which a dict cannot express.
Handlers = dict[type[ir.Node], Callable[[Machine, Any], Place | None]]
