"""The state of an evaluation, and how it forks and joins at branches.

Both arms of a branch run, one after the other: writes go through a journal so that the first arm can
be undone, and the two results are then joined with `select`. A `return` or `break` saves its state,
to be joined where it lands.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from mypy_extensions import mypyc_attr

from kscan.models import Models
from kscan.symbolic import budgets, paths, terms
from kscan.symbolic.landings import Exit, Landing
from kscan.symbolic.locations import Location, SourceUnit, Span
from kscan.symbolic.merge import merge
from kscan.symbolic.observations import Activation, Launch, Observations
from kscan.symbolic.paths import Kind, Path
from kscan.symbolic.terms import Symbol, SymbolKind, Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Unknown, Value

OPAQUE_DEFAULT = 64  # what is not understood mostly turns out to be a block size or a small count
_LARGEST_OPAQUE = 1 << 16
_MOST_ARMS = 24
_WIDEST_OVER_GUESSED = 8
_WIDEST_ELEMENT = 64  # a vector of them
Option = TypeVar("Option")


class OutOfSteps(Exception):
    pass


@mypyc_attr(allow_interpreted_subclasses=True)
class State(ABC):
    """A language subclasses this with its scopes, and with the meaning of its nodes."""

    def __init__(self, scanned: SourceUnit, models: Models, entry: str) -> None:
        self.scanned = scanned  # hazards are kept only if they lie in this file
        self.is_whole = False  # unless the entry is followed into every file
        self.models = models
        self.seen = Observations(entry)
        self.path = Path(None, terms.TRUE, "check")
        self.alive = True
        self.launch: Launch | None = None  # set in device code
        self.depth = 0  # of calls
        self.journal: list[tuple[Cell, Value | None]] = []
        self.quiet = False  # evaluating ahead of time, so nothing is recorded
        self.in_condition = False  # of an `if`
        self.steps = 0
        self.extra_steps = 0  # granted on top of the budget
        self.divisors: dict[Term, list[Term]] = {}  # the factors by which each 32-bit quotient can grow again
        # How many times a `GuessedSize` may be too small.
        self.wider = terms.estimate(terms.ONE, 1, _WIDEST_OVER_GUESSED)
        self.relied_on: list[tuple[Term, bool]] = []  # conditions that the path has decided
        self._flags: dict[object, Symbol] = {}

    @abstractmethod
    def site(self, node: Span) -> Location:
        """Of a node in the function that is running."""

    @property
    @abstractmethod
    def in_scanned_file(self) -> bool:
        """Whether the code that is running is."""

    def statement(self) -> Location | None:
        """The one that is running, to name it as the source of a fact."""
        return None

    @property
    @abstractmethod
    def activation(self) -> Activation | None:
        """The call that is running."""

    def symbol(self, name: str, kind: SymbolKind, low: int, high: int, default: int) -> Symbol:
        symbol = Symbol(len(self.seen.symbols) + 1, name, kind, low, high, default)
        self.seen.symbols.append(symbol)
        self.seen.sizes |= symbol.mask if kind not in ("flag", "opaque") else 0
        return symbol

    def unknown_number(self, name: str = "", low: int = -1, high: int = terms.HUGE) -> Symbol:
        symbol = self.symbol(name, "opaque", low, high, OPAQUE_DEFAULT)
        symbol.usual = min(high, _LARGEST_OPAQUE)
        return symbol

    def flag(self, name: str, key: object = None, default: int = 1) -> Symbol:
        """A truth value that the input decides. Equal keys give the same one."""
        if key is None:
            return self.symbol(name, "flag", 0, 1, default)
        if key not in self._flags:
            self._flags[key] = self.symbol(name, "flag", 0, 1, int(default))
        return self._flags[key]

    def element_size(self, type_: Type) -> Symbol:
        """Of a type that the input decides."""
        if type_ not in self._flags:
            symbol = self._flags[type_] = self.symbol("", "setting", 1, _WIDEST_ELEMENT, type_.byte_size())
            self.seen.constants |= symbol.mask
            self.seen.sizes &= ~symbol.mask
        return self._flags[type_]

    def magnitude(self, scalar: Symbol) -> Symbol:
        """Of an argument, where the code has found it to be negative."""
        key = ("magnitude", scalar)
        if key not in self._flags:
            self._flags[key] = self.symbol(f"-{scalar.name}", "scalar", 1, scalar.high, 1)
        return self._flags[key]

    def name_size(self, name: str, value: Value) -> None:
        """A variable's name tells what the size in it stands for."""
        if isinstance(value, Int) and value.term.op in ("symbol", "pick", "select", "estimate"):
            self.seen.size_names.setdefault((value.term, name), self.path)

    def leave_out(self, reason: str) -> None:
        """Code that may hold sites is not evaluated on this path."""
        if self.is_whole and not self.quiet:
            self.seen.left_out.append((self.path, reason))

    def step(self) -> None:
        self.steps += 1
        if self.steps - self.extra_steps > (
            budgets.STEPS_PER_WHOLE_ENTRY if self.is_whole else budgets.STEPS_PER_ENTRY
        ):
            raise OutOfSteps

    def decides(self, condition: Term) -> bool | None:
        holds = self.path.decides(condition)
        if holds is not None:
            self.relied_on.append((condition, holds))
        return holds

    def assume(self, condition: Term, kind: Kind = "check", certain: bool = True) -> None:
        if condition.op == "const":
            self.alive = self.alive and (bool(condition.low) or kind not in ("branch", "check"))
        elif kind == "branch" or self.decides(condition) is not True:
            self.path = Path(self.path, condition, kind, None, self.statement(), certain)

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
            decided = bool(condition.low) if condition.op == "const" else self.decides(condition)
            if decided is False:
                continue
            if decided and not exits and self.alive:
                return arm() or Unknown("")
            start, before, origin = self.path, len(self.journal), self.statement()
            self.path = start if decided else Path(start, condition, "branch", None, origin)
            value = arm()
            if self.alive:
                exits.append(self.exit(mark, value))
            if decided:
                break
            self.undo(before)
            self.path, self.alive = Path(start, terms.negate(condition), "branch", None, origin), True
        self.undo(mark)
        return self._resume(exits) or Unknown("")

    def fork(self, condition: Term, then: Callable[[], Value | None], otherwise: Callable[[], Value | None]) -> Value:
        return self.choose(((condition, then), (terms.TRUE, otherwise)))

    def one_of(
        self, options: Sequence[Option], run: Callable[[Option], Value | None], first: Term | None = None
    ) -> Value:
        """Run each option on a path of its own. `first` is the condition for the first one, where that is known."""
        if len(options) == 1:
            return run(options[0]) or Unknown("")
        return self.fork(first or self.flag(""), lambda: run(options[0]), lambda: self.one_of(options[1:], run))
