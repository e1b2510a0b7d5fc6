"""What an evaluation leaves behind for the facts layer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kscan.arith.integers import IntType
from kscan.arith.terms import Symbol, Term
from kscan.evaluate.paths import Path
from kscan.evaluate.types import Type
from kscan.evaluate.values import Buffer, Int, Real, Routine, Scope, Shape, Value
from kscan.ir import nodes as ir
from kscan.project.units import Unit

Triple = tuple[Term, Term, Term]


class Site(NamedTuple):
    unit: Unit
    node: ir.Node
    function: ir.Function | None
    role: Literal["expression", "local", "parameter", "field", "result"] = "expression"


@dataclass(eq=False, slots=True)
class Activation:
    """One call of a function."""

    caller: Activation | None
    routine: Routine
    scope: Scope
    arguments: tuple[Value, ...]
    launch: Launch | None  # set in device code
    depth: int


@dataclass(eq=False, slots=True)
class Launch:
    site: Site | None  # None if the kernel is evaluated on its own
    kernel: str
    grid: Triple
    block: Triple
    path: Path
    caller: Activation | None
    shape_sites: tuple[Site, ...] = ()  # where the grid and block were written
    shared_bytes: Term | None = None
    buffers: list[Buffer] = field(default_factory=list)
    accesses: list[Use] = field(default_factory=list)  # of raw buffers, to tell how long they must be
    shaped_by: list[Hazard] = field(default_factory=list)  # host values that may have wrapped, in the grid or block
    feeds: list[Hazard] = field(default_factory=list)  # those, and the ones in the arguments
    activation: Activation | None = None
    builtins: dict[str, Value] = field(default_factory=dict)
    called: bool = False  # evaluated on its own, although something calls or launches it
    dead: bool = False  # a file-local kernel that nothing launches


@dataclass(eq=False, slots=True)
class Use:
    """A place where a wrong value does harm."""

    kind: Literal["address", "bound", "length", "launch", "argument", "stored", "call"]
    site: Site
    path: Path
    launch: Launch | None
    name: str = ""
    buffer: Buffer | None = None
    offset: Term | None = None  # in bytes
    bounds: dict[Term, list[tuple[bool, Term]]] | None = None  # what the guards say of the threads, once worked out


HazardKind = Literal["product", "narrowing", "accumulation", "counter", "step", "round-up", "minmax"]


@dataclass(eq=False, slots=True)
class Hazard:
    """A value that is wrong if `term` passes the range of `type`."""

    kind: HazardKind
    site: Site
    term: Term
    type: IntType
    path: Path
    activation: Activation | None
    operands: tuple[Int, ...] = ()
    inner: tuple[Hazard, ...] = ()  # products inside this one, in the same expression
    source: Site | None = None  # the expression that a narrowing converts
    uses: list[tuple[Use, Taint]] = field(default_factory=list)
    holders: list[Site] = field(default_factory=list)  # 32-bit variables and casts that the value passes through
    peers: list[Site] = field(default_factory=list)  # arguments that must keep the same type as the value
    pinned: bool = False  # a holder's address is taken, so its type cannot change
    limit: int = 0

    def __post_init__(self) -> None:
        self.limit = self.type.maximum


class Taint(NamedTuple):
    hazard: Hazard
    covered: bool = True  # it reached here through sums and products alone, so the whole is at least as large
    unit: int = 0  # bytes for each step, once it is part of a pointer


@dataclass(eq=False, slots=True)
class Sighting:
    """A real number that goes into an absolute maximum, or is rounded and stored."""

    value: Real
    site: Site
    path: Path
    activation: Activation | None
    type: Type | None = None


@dataclass(eq=False)
class Observations:
    """From one entry point."""

    entry: str
    doubt: str = ""  # why the entry's arguments may not be free
    platforms: tuple[str, ...] = ()
    hazards: list[Hazard] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    maxima: list[Sighting] = field(default_factory=list)
    roundings: list[Sighting] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)  # by their bit in a mask
    strides: dict[Term, Term] = field(default_factory=dict)  # and the extents that they step through
    strangers: int = 0  # the mask of the extents of tensors whose origin is not known
    sizes: int = 0  # the mask of the symbols that are, or shape, sizes
    shapes: dict[Symbol, tuple[str, Shape, int]] = field(default_factory=dict)  # tensor and axis of each extent
    defines: dict[str, Symbol] = field(default_factory=dict)
    build_flags: dict[str, Symbol] = field(default_factory=dict)
    unresolved_types: set[str] = field(default_factory=set)

    def symbols_in(self, mask: int) -> list[Symbol]:
        found = []
        while mask:
            lowest = mask & -mask
            mask ^= lowest
            found.append(self.symbols[lowest.bit_length() - 1])
        return found
