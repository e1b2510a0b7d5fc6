"""The state of one entry point's evaluation."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from kscan.models import Models
from kscan.python.machine.values import Arguments, Scope
from kscan.python.source.index import Index
from kscan.python.source.module import Function, Located, Module, Node
from kscan.python.source.pointers import Pointers
from kscan.symbolic import terms
from kscan.symbolic.landings import Landing
from kscan.symbolic.locations import Location, Span
from kscan.symbolic.observations import Activation
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Shape, Value


class Task:
    """What the entry points of one file share."""

    def __init__(self, index: Index, models: Models, module: Module) -> None:
        self.index = index
        self.models = models
        self.module = module
        self.pointers = Pointers(index)
        self.leads: set[Function] = set()  # the functions on the way to the file's kernels and launches
        self.visited: Counter[Function] = Counter()
        self.launched: set[Function] = set()
        self.finished: set[Function] = set()
        self.reached: set[ast.expr] = set()  # launches
        self.executed: set[ast.stmt] = set()  # in device code
        self.passed_over: set[Function] = set()  # kernels with a launch that there were no steps left for
        self.tunings: dict[ast.expr, dict[str, tuple[int, int, int] | None]] = {}  # of each `autotune`
        self.widths: dict[Node, set[int]] | None = None  # of each operation, for tests of the typing rules


class Frame(Activation):
    machine: Machine
    call: ast.AST | None = None
    returns: Landing | None = None
    breaks: Landing | None = None
    continues: Landing | None = None
    tests: tuple[ast.expr, ...] = ()  # of the `if` statements that are running

    def outwards(self) -> Iterator[Frame]:
        frame: Activation | None = self
        while isinstance(frame, Frame):
            yield frame
            frame = frame.caller


class Machine(State):
    def __init__(self, task: Task, entry: Function) -> None:
        super().__init__(task.module, task.models, f"{entry.name}.apply" if entry.is_class else entry.name)
        self.entry = entry, Arguments([])
        self.task = task
        self.index = task.index
        self.scope = Scope(entry.module)
        self.frame: Frame | None = None
        self.current: tuple[Scope, Located] | None = None  # the statement that is running, or its test
        self.globals: dict[object, Value] = {}
        self.loads: dict[object, Value] = {}
        self.strings: dict[object, Term] = {}  # a number for each string that an unknown is compared with
        self.repeats: Counter[object] = Counter()
        self.ranks: Counter[Term] = Counter()  # the least that the code needs each to be
        self.strides: defaultdict[Shape, dict[Term, int]] = defaultdict(dict)  # those asked for, with their axes
        self.feature_counts: dict[Term, int] = {}  # sizes that count features, each with its usual least
        self.stop_at: tuple[Function, Callable[[Arguments], None]] | None = None  # its calls are only reported
        self.programs: tuple[Sequence[Term], Sequence[Term]] = ((), ())  # the grid, and the position in it

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments, node: ast.expr | None) -> Value: ...

    def span(self, node: Located) -> Node:
        return self.scope.module.node(node)

    def site(self, node: Span) -> Location:
        return Location(self.scope.module, node, self.scope.function)

    @property
    def in_scanned_file(self) -> bool:
        return self.scope.module is self.scanned or self.is_whole

    def statement(self) -> Location | None:
        if self.current is None:
            return None
        scope, node = self.current
        return Location(scope.module, scope.module.node(node), scope.function)

    def place(self, node: Located) -> Location:
        return self.site(self.span(node))

    @property
    def activation(self) -> Frame | None:
        return self.frame

    @property
    def running(self) -> Frame:
        assert self.frame is not None
        return self.frame

    def frames(self) -> Iterator[Frame]:
        return self.frame.outwards() if self.frame else iter(())

    def known_flag(self, key: object) -> Term | None:
        """If the code has asked."""
        return self._flags.get(key)

    def guess(self, term: Term) -> Term:
        """A value that will do for a witness, but proves nothing."""
        return terms.estimate(term, -1)

    def unknown_truth(self) -> Term:
        """On the device it may differ between lanes."""
        return terms.below(terms.const(2)) if self.launch else self.flag("")

    def local(self, name: str) -> Cell:
        names = self.scope.names
        if name not in names:
            names[name] = Cell(None, depth=self.scope.depth)
        return names[name]

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    @contextmanager
    def aside(self, quiet: bool = False) -> Iterator[None]:
        """What happens inside leaves no fact and no write behind."""
        path, mark, was_quiet, alive = self.path, len(self.journal), self.quiet, self.alive
        self.quiet |= quiet
        yield
        self.undo(mark)
        self.path, self.quiet, self.alive = path, was_quiet, alive
