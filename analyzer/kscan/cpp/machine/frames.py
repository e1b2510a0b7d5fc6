"""What an evaluation keeps for each call, and for each entry point."""

from __future__ import annotations

from msgspec import Struct, field

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Meaning, Routine, Scope
from kscan.symbolic.landings import Landing
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Activation, Launch
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.types import AUTO, Type
from kscan.symbolic.values import Buffer, Object, Unknown, Value


class Summary(Struct, eq=False):
    """Of one call of a host helper."""

    arguments: list[Argument]  # kept alive, since a key holds their identities
    result: Value
    facts: list[Path]
    relied_on: list[tuple[Term, bool]]  # what the caller's path had decided
    returns: bool


class Memo(Struct, eq=False):
    """Values that are made up once for each entry point, so that every mention gets the same symbols."""

    globals: dict[tuple[object, ...], Meaning | None] = {}
    undeclared: dict[tuple[object, ...], Value] = {}
    records: dict[tuple[object, ...], RecordType] = {}
    members: dict[tuple[object, ...], Meaning | None] = {}  # static ones
    enumerators: dict[str, int] = {}  # from outside the tree
    results: dict[tuple[object, ...], Unknown] = {}  # of calls that are not followed
    handles: dict[tuple[Buffer, RecordType], Object] = {}  # what a `void*` is cast to
    arrays: dict[int, Buffer] = {}  # of structs, by the identity of the fields that their copies share
    pointees: dict[Buffer, Unknown] = {}
    constants: dict[ir.Function, Value] = {}
    summaries: dict[ir.Function, dict[tuple[object, ...], Summary]] = {}
    work_items: dict[tuple[Launch, str], tuple[Term, Term]] = {}  # OpenCL's global size and id


class Frame(Activation):
    """One call of a C++ function."""

    routine: Routine
    scope: Scope
    returns: Landing
    breaks: Landing
    continues: Landing
    labels: dict[ir.Node, Landing] = field(default_factory=dict)  # that a `goto` has jumped to
    result_type: Type = AUTO
    result_site: Location | None = None
    statement: ir.Node | None = None
    in_build_branch: bool = False  # inside an `#if` that the build decides
