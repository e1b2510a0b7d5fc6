"""What a Python expression can evaluate to, on the host or in a kernel. A pointer is the core's own."""

from __future__ import annotations

from msgspec import Struct, field

from kscan.python.machine.dtypes import I32, I64, U64
from kscan.python.source.module import Function, Module
from kscan.symbolic import terms
from kscan.symbolic.integers import BOOL, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.merge import union
from kscan.symbolic.observations import Taint
from kscan.symbolic.terms import SymbolKind, Term
from kscan.symbolic.values import Buffer, Cell, Int, Pointer, Shape, Value

_INT_MAX = terms.const(I32.maximum)


class PythonValue(Value):
    def joined(self, condition: Term, other: Value) -> Value:
        return Either(condition, self, other)


class Either(PythonValue):
    """Two values that do not combine, such as a tensor and `None`."""

    condition: Term
    then: Value
    otherwise: Value


class Number(PythonValue):
    """An integer or a truth value, or a tile of them.

    Triton compiles a kernel anew for each launch's constexprs, dtypes and argument values, so a width is a
    condition: the number has 64 bits where `wide` holds, and `type` elsewhere.
    """

    term: Term
    type: IntType = I32
    wide: Term = terms.FALSE
    static: bool = False  # Python's own integer, or a constexpr: exact, and typed by its value
    taints: tuple[Taint, ...] = ()
    origin: Location | None = None  # a `program_id`, `arange` or load that it comes from, so it is surely a tensor
    tile: tuple[Term, ...] = ()
    data: bool = False  # loaded from a tensor that may as well hold real numbers
    assigned: Location | None = None  # the expression that its variable was last given
    lapsed: bool = False  # its variable began in a run-time branch or loop that has ended, so it may change type

    @property
    def is_wide(self) -> Term:
        return terms.less(_INT_MAX, self.term) if self.static else self.wide

    def as_int(self, wide: bool = False) -> Int:
        type_ = (I64 if self.type.signed else U64) if wide or self.wide is terms.TRUE else self.type
        return Int(self.term, type_, self.taints, self.origin)

    def joined(self, condition: Term, other: Value) -> Value:
        if not isinstance(other, Number):
            return Either(condition, self, other)
        static = self.static and other.static
        return Number(
            terms.select(condition, self.term, other.term),
            self.type if self.type.bits >= other.type.bits else other.type,
            terms.FALSE if static else terms.select(condition, self.is_wide, other.is_wide),
            static,
            union(self.taints, other.taints),
            self.origin and other.origin,
            self.tile or other.tile,
            self.data and other.data,
            self.assigned if self.assigned == other.assigned else None,
        )


def exact(value: Term | int) -> Number:
    return Number(terms.const(value) if isinstance(value, int) else value, static=True)


def boolean(condition: Term) -> Number:
    return Number(condition, BOOL, static=True)


class Float(PythonValue):
    ratio: tuple[Term, Term] | None = None  # for sizes that pass through floating point

    def joined(self, condition: Term, other: Value) -> Value:
        return FLOAT if isinstance(other, Float) else Either(condition, self, other)


class Constant(PythonValue):
    """A string, `None` or `...`."""

    value: object


FLOAT, NONE = Float(), Constant(None)


class Dtype(PythonValue):
    code: Term

    def joined(self, condition: Term, other: Value) -> Value:
        if isinstance(other, Dtype):
            return Dtype(terms.select(condition, self.code, other.code))
        return Either(condition, self, other)


def join(condition: Term, a: Value, b: Value) -> Value:
    return a if a is b else a.joined(condition, b) or a


class Row(PythonValue):
    """A tuple or a list."""

    items: tuple[Value, ...]
    written: Location | None = None

    def joined(self, condition: Term, other: Value) -> Value:
        if isinstance(other, Row) and len(other.items) == len(self.items):
            items = tuple(join(condition, a, b) for a, b in zip(self.items, other.items, strict=True))
            return Row(items, self.written)
        return Either(condition, self, other)


class Table(PythonValue):
    """A dict with strings for keys. `rest` stands for the entries that are not known."""

    entries: dict[str, Value]
    rest: Free | None = None

    def joined(self, condition: Term, other: Value) -> Value:
        if not isinstance(other, Table):
            return Either(condition, self, other)
        shared = {
            key: join(condition, v, other.entries[key]) for key, v in self.entries.items() if key in other.entries
        }
        return Table(self.entries | other.entries | shared, self.rest or other.rest)


class Tensor(PythonValue):
    """An argument's shape and dtype are made up when the code first asks, so a check can still dictate them."""

    name: str
    shape: Cell
    dtype: Cell
    kind: SymbolKind = "external"  # "scalar" for an entry point's argument
    strides: Shape | None = None  # None if it is contiguous
    base: Tensor | None = None  # whose memory it views
    dense: Term | None = None  # the condition that its memory has no gaps, once the code asks or it is known
    estimates: dict[Term, Term] = field(default_factory=dict)  # that stand for its strides where it is not dense
    members: dict[str, Free] = field(default_factory=dict)


class Dims(PythonValue):
    """A stretch of a tensor's sizes or strides, whose length the input may decide."""

    shape: Shape
    start: Term
    stop: Term
    owner: Tensor | None = None  # if it is all of them
    of_strides: bool = False


class Free(PythonValue):
    """A value that is not known. It turns into whatever the code uses it as."""

    name: str = ""
    kind: SymbolKind = "opaque"
    optional: bool = False  # it may be None
    default: object = None  # the constant that a parameter has if it is not given
    derived_from: int = 0  # the mask of the sizes that went into it
    is_list: bool = False
    is_required: bool = False  # a parameter with no default and no type, so it is seldom None
    number: Number | None = None
    tensor: Tensor | None = None
    choice: Term | None = None  # which string it is
    members: dict[object, Cell] = field(default_factory=dict)


class Instance(PythonValue):
    """An object of a class in the tree, or autograd's context."""

    of: Function | None
    name: str = ""
    fields: dict[str, Cell] = field(default_factory=dict)
    unset: dict[str, Value] = field(default_factory=dict)  # what was made up for the fields that nothing set
    constructed: bool = False


class Scope(Struct, eq=False):
    module: Module
    function: Function | None = None
    outer: Scope | None = None
    names: dict[str, Cell] = {}
    depth: int = 0


class Routine(PythonValue):
    """A function or a class in the tree."""

    function: Function
    closure: Scope | None = None
    bound: tuple[Value, ...] = ()
    keywords: dict[str, Value] = field(default_factory=dict)
    tuners: tuple[Tuner, ...] = ()  # applied by a call, rather than as decorators


class Tuner(PythonValue):
    """What `autotune` or `heuristics` adds to a launch's arguments."""

    configs: Value | None = None
    heuristics: Value | None = None


class Library(PythonValue):
    """Something from outside the tree, by its full name."""

    name: str


class Package(PythonValue):
    module: Module


class Method(PythonValue):
    """Of a value that kscan models."""

    owner: Value
    name: str


class Range(PythonValue):
    start: Number
    stop: Number
    step: Number
    static: bool = False


class Memory(Buffer):
    dtype: Term = terms.ZERO
    source: Tensor | None = None  # that owns it
    shape_seen: Shape | None = None  # of the view that was passed


class Window(PythonValue):
    """A block pointer or a tensor descriptor: strides of 64 bits, and offsets of 32."""

    base: Pointer
    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]
    offsets: tuple[Number, ...] = ()


class Arguments(Struct, eq=False):
    positional: list[Value]
    keywords: dict[str, Value] = field(default_factory=dict)
    more: Free | None = None  # a `**` whose keys are not known

    def get(self, position: int, *names: str) -> Value | None:
        if 0 <= position < len(self.positional):
            return self.positional[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)


class Spread(PythonValue):
    """`*values` in a call or a tuple, where the number of values is not known."""

    values: Value
