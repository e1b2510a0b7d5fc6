"""What an evaluation leaves behind to be judged."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.locations import Function, Location, Span
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import ESTIMATED, Symbol, Term, negate
from kscan.symbolic.types import Type
from kscan.symbolic.values import Buffer, Int, Real, Shape, Value

_DEEPEST_FIXED = 16
Triple = tuple[Term, Term, Term]


class Activation(Struct, eq=False):
    """One call of a function."""

    caller: Activation | None
    function: Function
    arguments: tuple[Value, ...]
    launch: Launch | None  # set in device code


class Launch(Struct, eq=False):
    site: Location | None  # None if the kernel is evaluated on its own
    kernel: str
    grid: Triple
    block: Triple
    path: Path
    caller: Activation | None
    shape_sites: tuple[Location, ...] = ()  # where the grid and block were written
    shared_bytes: Term | None = None
    axis_sites: tuple[Location | None, ...] = ()  # where each of the grid's extents was computed
    buffers: list[Buffer] = []
    accesses: list[Use] = []  # the first few, to tell how long the buffers must be
    first_accesses: dict[Buffer, Use] = {}  # and one to each buffer, since a long kernel writes its output last
    reaches: dict[Buffer, Term] | None = None  # how long that is, once worked out
    shaped_by: list[Hazard] = []  # host values that may have wrapped, in the grid or block
    feeds: list[Hazard] = []  # those, and the ones in the arguments
    activation: Activation | None = None
    builtins: dict[str, Value] = {}
    called: bool = False  # evaluated on its own, although something calls or launches it
    audited: bool = False  # the kernel is in the scanned file, so its operations count in whatever file they are
    hazards: list[Hazard] = []  # those in other files
    wrapper: str = ""  # a function that is taken to launch it, going by its arguments
    unread: bool = False  # a long kernel in another file, so the memory that it touches is not known
    dead: bool = False  # a file-local kernel that nothing launches


class Use(Struct, eq=False):
    """A place where a wrong value does harm."""

    kind: Literal["address", "bound", "length", "launch", "argument", "stored", "call", "decision", "scale"]
    site: Location
    path: Path
    launch: Launch | None
    name: str = ""
    buffer: Buffer | None = None
    offset: Term | None = None  # in bytes; for a length, that of the whole buffer
    element_size: int = 0  # of the buffer at the time: each branch of a dispatch gives it another type
    within_buffer: bool = False  # the offset is surely one into that buffer
    width: int = 0  # of the access, in bytes
    extent: Term | None = None  # the sound 32-bit value that a guard compares it with
    bounds: dict[Term, list[tuple[bool, Term]]] | None = None  # what the guards say of the threads, once worked out


# operation: any other arithmetic, such as a sum.
# handover: integers that go, with a buffer, to device code that is not read. The term is their product.
HazardKind = Literal[
    "product", "narrowing", "accumulation", "counter", "step", "round-up", "minmax", "operation", "handover"
]


class Hazard(Struct, eq=False):
    """A value that is wrong if `term` passes the range of `type`."""

    kind: HazardKind
    site: Location
    term: Term
    type: IntType
    path: Path
    activation: Activation | None
    operands: tuple[Int, ...] = ()
    inner: tuple[Hazard, ...] = ()  # products inside this one, in the same expression
    source: Location | None = None  # the expression that a narrowing converts
    uses: list[tuple[Use, Taint]] = []
    reads: list[Path] = []  # where it is looked at to no known harm, as in a comparison on the host
    consumers: list[tuple[Hazard, bool]] = []  # operations that carry it on in its place, and whether they cover it
    holders: list[Location] = []  # 32-bit variables and casts that the value passes through
    pinned: bool = False  # the type of a holder cannot change
    meets_64_bits: bool = False  # it is kept in a 64-bit variable, or compared with one
    inside_call: bool = False  # a library cuts it short, so a wider variable for the result cures nothing
    in_helper: Hazard | None = None  # what it stands for, if it is the call of a helper that no scan reports on
    limit: int = 0
    minor: bool = False  # it seldom wraps by itself, so it is no cause of other faults

    def __post_init__(self) -> None:
        self.limit = self.type.maximum if self.type.bits <= 32 else INT32.maximum

    def nested(self) -> list[Hazard]:
        """It and the operations inside it, each before those that it holds."""
        return [self, *(deeper for inner in self.inner for deeper in inner.nested())]

    def innermost(self) -> list[Hazard]:
        """The operations of its expression that hold no other, where a widening has to start."""
        return [leaf for inner in self.inner for leaf in inner.innermost()] or [self]


class Taint(Struct, frozen=True):
    hazard: Hazard
    covered: bool = True  # it reached here through sums and products alone, so the whole is at least as large
    unit: int = 0  # bytes for each step, once it is part of a pointer


class Sighting(Struct, eq=False):
    """A real number that goes into an absolute maximum, or is rounded and stored."""

    value: Real
    site: Location
    path: Path
    activation: Activation | None
    type: Type | None = None


class Observations(Struct, eq=False):
    """From one entry point."""

    entry: str
    site: Location | None = None  # the entry's name in its definition, if it is a host function
    is_way_in: bool = False  # bound, registered or exported, or else called by nothing in the tree
    doubt: str = ""  # why the entry's arguments may not be free
    unlikely: str = ""  # why the entry's arguments are most likely not free
    # It stands in for callers or branches that were left out. Its arguments are freer than theirs, so it
    # can bound a site. Only one for a launcher's callers gives a witness, and only where they show nothing.
    stands_in: bool = False
    for_callers: bool = False
    only_within: list[Span] | None = None  # for branches, the code that it speaks for
    platforms: tuple[str, ...] = ()
    left_out: list[tuple[Path, str]] = []  # only if the entry is followed into every file
    end: Path | None = None  # where the entry returns, in such a run
    hazards: list[Hazard] = []
    launches: list[Launch] = []
    maxima: list[Sighting] = []
    roundings: list[Sighting] = []
    symbols: list[Symbol] = []  # by their bit in a mask, from the second on
    strides: dict[Term, Term] = {}  # and the extents that they step through
    exact_if: dict[Term, list[Term]] = {}  # estimates that are right if one of these conditions holds
    implied_by: dict[Term, tuple[Term, Term]] = {}  # what a proof learns where a flag is false, and where it is true
    compared: dict[Term, list[Hazard]] = {}  # comparisons on the host, with the operands that may have wrapped
    divided_by: dict[Term, int] = {}  # the mask of the scalars in a term's divisors, once worked out
    external: int = 0  # the mask of the extents and totals whose origin is not known
    results: int = (
        0  # the mask of the opaque symbols that came from code outside the tree, and may turn out to be sizes
    )
    open_dtypes: int = 0  # the mask of the symbols that say how wide a tensor's integers are
    constants: int = 0  # the mask of the symbols that stand for unknown compile-time constants
    guessed_ints: int = 0  # the mask of those among them whose type is not known, and is taken to be `int`
    tuned: int = 0  # the mask of the settings that an autotuner picks from known configs
    sizes: int = 0  # the mask of the symbols that are, or shape, sizes
    shapes: dict[Symbol, tuple[str, Shape, int]] = {}  # tensor and axis of each extent
    innermost_first: int = 0  # the mask of the first extents of tensors that list their axes from the innermost
    size_names: dict[tuple[Term, str], Path] = {}  # variables and fields that hold a size of the input, and where
    defines: dict[str, Symbol] = {}
    build_flags: dict[str, Symbol] = {}
    not_for_rocm: list[Term] = []  # those of the build flags that rule ROCm out
    unresolved_types: set[str] = set()
    undefined_ints: set[str] = set()  # types from outside the tree that, by their names, have 32 bits

    @property
    def built_for_rocm(self) -> list[Term]:
        return list(map(negate, self.not_for_rocm))

    def is_fixed(self, term: Term) -> bool:
        """Whether a small input already takes it to its largest value."""
        if not term.mask & ~self.constants:
            return True
        if term.op == "min" and term.args[0].op == "estimate":  # a value that only shrinks
            return self.is_fixed(term.args[0].args[0]) and self.is_fixed(term.args[1])
        return term.op in ("+", "*", "below") and term.height < _DEEPEST_FIXED and all(map(self.is_fixed, term.args))

    def symbols_in(self, mask: int) -> list[Symbol]:
        found, mask = [], mask & ~ESTIMATED
        while mask:
            lowest = mask & -mask
            mask ^= lowest
            found.append(self.symbols[lowest.bit_length() - 2])
        return found
