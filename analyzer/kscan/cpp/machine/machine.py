"""The evaluator's state, and how it forks and joins at branches.

Each function body is evaluated once for each call that is followed. Both arms of a branch run, one
after the other: writes go through a journal so that the first arm can be undone, and the two results
are then joined with `select`. A `return` or `break` saves its state, to be joined where it lands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from kscan.cpp.index.callers import CallGraph
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.merge import merge
from kscan.cpp.machine.types import AUTO, RecordType, Type
from kscan.cpp.machine.values import Buffer, Cell, Int, Meaning, Object, Place, Scope, Unknown, Value
from kscan.symbolic import paths, terms
from kscan.symbolic.observations import Activation, Launch, Location, Observations
from kscan.symbolic.paths import Kind, Path
from kscan.symbolic.terms import Symbol, SymbolKind, Term

STEPS_PER_ENTRY = 20_000
DEEPEST_LOOKUP = 40  # typedefs and templates that refer to each other
_MOST_ARMS = 24
Handler = TypeVar("Handler", bound=Callable[..., Any])


class OutOfSteps(Exception):
    pass


class Exit(Struct, eq=False):
    path: Path
    writes: dict[Cell, Value | None]
    value: Value | None = None


class Landing(Struct, eq=False):
    """Where `return`, `break` or `continue` arrive."""

    mark: int
    exits: list[Exit] = []


class LoopSummary(Struct, eq=False):
    updates: dict[str, list[ir.Assign]]
    changing: set[str]  # assigned or declared in the loop
    returns: bool  # an element of some table


class Task(Struct, eq=False):
    """What all the evaluations for one file share."""

    unit: Unit
    graph: CallGraph
    known_types: dict[str, Type]  # from libclang
    visited: set[ir.Function] = set()
    finished: set[ir.Function] = set()
    launched: set[ir.Function] = set()
    sized: dict[ir.Function, bool] = {}  # of kernels and launchers: whether the input had a part in some launch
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


class Memo(Struct, eq=False):
    """Values that are made up once for each entry point, so that every mention gets the same symbols."""

    globals: dict[tuple[object, ...], Meaning | None] = {}
    undeclared: dict[tuple[object, ...], Value] = {}
    records: dict[tuple[object, ...], RecordType] = {}
    members: dict[tuple[object, ...], Meaning | None] = {}  # static ones
    enumerators: dict[str, int] = {}  # from outside the tree
    results: dict[tuple[object, ...], Unknown] = {}  # of calls that are not followed
    handles: dict[tuple[Buffer, RecordType], Object] = {}  # what a `void*` is cast to
    pointees: dict[Buffer, Unknown] = {}
    work_items: dict[tuple[Launch, str], tuple[Term, Term]] = {}  # OpenCL's global size and id


class Machine:
    # Filled by the modules that give each kind of node its meaning.
    handlers: ClassVar[dict[type, Callable[[Machine, Any], Place | None]]] = {}
    reader: ClassVar[Callable[[Machine, Place | None], Value]]

    def __init__(self, task: Task, unit: Unit, entry: str) -> None:
        self.task = task
        self.index = task.unit.index
        self.models = self.index.models
        self.tables = self.models.tables
        self.entry_unit = unit
        self.seen = Observations(entry)
        self.scope = Scope(None, unit, ())
        self.path = Path(None, terms.TRUE, "check")
        self.alive = True
        self.activation: Activation | None = None
        self.launch: Launch | None = None
        self.depth = 0
        self.foreign_depth = 0
        self.lookup_depth = 0
        self.journal: list[tuple[Cell, Value | None]] = []
        self.returns = Landing(0)
        self.breaks = Landing(0)
        self.continues = Landing(0)
        self.result_type: tuple[Type, Location | None] = (AUTO, None)
        self.arms_run: set[ir.Node] = set()
        self.arms_skipped: defaultdict[ir.Function, set[ir.Node]] = defaultdict(set)  # by the kernel that was running
        self.last_launches: dict[ir.Function, Callable[[], None]] = {}  # that were passed over, ready to be evaluated
        self.loop_depth = 0
        self.carried: dict[Cell, Any] = {}
        self.in_build_branch = False
        self.quiet = False  # evaluating ahead of time, so nothing is recorded
        self.steps = 0
        self.repeats: defaultdict[object, int] = defaultdict(int)
        self.memo = Memo()
        self._flags: dict[object, Symbol] = {}
        self.divisors: dict[Term, list[Term]] = {}  # the factors by which each 32-bit quotient can grow again
        self.outputs: dict[int, Value] = {}
        self.varies_by_target: set[tuple[Unit, int]] = set()  # where it ran code that another target has otherwise

    @classmethod
    def handles(cls, *kinds: type) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            cls.handlers.update(dict.fromkeys(kinds, handler))
            return handler

        return register

    def locate(self, node: ir.Node) -> Place | None:
        """Run a statement, or find the place or value that an expression stands for."""
        return self.handlers[type(node)](self, node)

    def evaluate(self, node: ir.Node) -> Value:
        place = self.handlers[type(node)](self, node)
        if type(place) is Cell and place.value is not None:
            return place.value
        return place if type(place) is Int else Machine.reader(self, place)

    def site(self, node: ir.Node) -> Location:
        return Location(self.scope.unit, node, self.scope.function)

    def symbol(self, name: str, kind: SymbolKind, low: int, high: int, default: int) -> Symbol:
        symbol = Symbol(len(self.seen.symbols), name, kind, low, high, default)
        self.seen.symbols.append(symbol)
        self.seen.sizes |= symbol.mask if kind not in ("flag", "opaque") else 0
        return symbol

    def flag(self, name: str, key: object = None, default: int = 1) -> Symbol:
        """A truth value that the input decides. Equal keys give the same one."""
        if key is None:
            return self.symbol(name, "flag", 0, 1, default)
        if key not in self._flags:
            self._flags[key] = self.symbol(name, "flag", 0, 1, int(default))
        return self._flags[key]

    def build_flag(self, condition: str) -> Symbol:
        flag = self.seen.build_flags[condition] = self.flag(condition, condition, default=0)
        return flag

    def step(self) -> None:
        self.steps += 1
        if self.steps > STEPS_PER_ENTRY:
            raise OutOfSteps

    def assume(self, condition: Term, kind: Kind = "check") -> None:
        if condition.op == "const":
            self.alive = self.alive and (bool(condition.low) or kind not in ("branch", "check"))
        elif kind == "branch" or self.path.decides(condition) is not True:
            self.path = Path(self.path, condition, kind)

    def write(self, cell: Cell, value: Value | None) -> None:
        self.journal.append((cell, cell.value))
        cell.value = value

    def undo(self, mark: int) -> None:
        journal = self.journal
        while len(journal) > mark:
            cell, earlier = journal.pop()
            cell.value = earlier

    def exit(self, mark: int, value: Value | None = None) -> Exit:
        return Exit(self.path, {cell: cell.value for cell, _ in self.journal[mark:]}, value)

    def jump(self, landing: Landing, value: Value | None = None) -> None:
        if self.alive:
            landing.exits.append(self.exit(landing.mark, value))
        self.alive = False

    def land(self, landing: Landing) -> Value | None:
        """Join the states that jumped here with the one that fell through."""
        if not landing.exits:
            return None
        self.jump(landing)
        self.undo(landing.mark)
        return self._resume(landing.exits)

    def _resume(self, exits: list[Exit]) -> Value | None:
        self.alive = bool(exits)
        if not exits:
            return None
        state = exits[-1]
        for earlier in exits[-2::-1]:
            path, taken = paths.join(earlier.path, state.path, self.seen.sizes if len(exits) < _MOST_ARMS else 0)
            writes = {
                cell: merge(taken, earlier.writes.get(cell, cell.value), state.writes.get(cell, cell.value))
                for cell in {**earlier.writes, **state.writes}
                if cell.depth <= self.depth
            }
            state = Exit(path, writes, merge(taken, earlier.value, state.value))
        self.path = state.path
        for cell, value in state.writes.items():
            self.write(cell, value)
        return state.value

    def choose(self, arms: Iterable[tuple[Term, Callable[[], Value | None]]]) -> Value:
        """Run the first arm whose condition holds. Each condition is read after those before it have failed."""
        mark, exits = len(self.journal), list[Exit]()
        for condition, arm in arms:
            decided = bool(condition.low) if condition.op == "const" else self.path.decides(condition)
            if decided is False:
                continue
            if decided and not exits and self.alive:
                return arm() or Unknown("")
            start, before = self.path, len(self.journal)
            self.path = start if decided else Path(start, condition, "branch")
            value = arm()
            if self.alive:
                exits.append(self.exit(mark, value))
            if decided:
                break
            self.undo(before)
            self.path, self.alive = Path(start, terms.negate(condition), "branch"), True
        self.undo(mark)
        return self._resume(exits) or Unknown("")

    def fork(self, condition: Term, then: Callable[[], Value | None], otherwise: Callable[[], Value | None]) -> Value:
        return self.choose(((condition, then), (terms.TRUE, otherwise)))
