"""What kscan knows about libraries, as data. A project's config adds tables of the same form."""

from __future__ import annotations

import difflib
import fnmatch
import re
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct

from kscan.errors import KscanError
from kscan.models.meanings import MEANINGS, TYPE_KINDS
from kscan.validation import validated

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


Entry = TypeVar("Entry")
Demand = Literal["true", "false", "==", "!=", "<", "<=", ">", ">="]


class Launcher(Struct, frozen=True, forbid_unknown_fields=True):
    """The positions of a launch wrapper's arguments."""

    kernel: int
    arguments: int  # the first of the kernel's own
    grid: int | None = None
    block: int | None = None
    config: int | None = None  # a struct with `gridDim` and `blockDim`
    packed: bool = False  # the kernel's arguments are one array of pointers


class CountedCall(Struct, frozen=True, forbid_unknown_fields=True):
    """Which of a library function's integer parameters are `int`: only these, or all but those."""

    only: tuple[int, ...] | None = None
    but: tuple[int, ...] = ()

    def takes_int(self, position: int) -> bool:
        return position not in self.but if self.only is None else position in self.only


class Prologue(Struct, frozen=True, forbid_unknown_fields=True):
    """A function that a framework runs first, found from the main function's name."""

    prefix: str
    strip: str  # a regular expression for the part of the name that the two do not share


class Limits(Struct, frozen=True):
    stated: int | None  # an upper bound that the project vouches for
    usual: int | None  # one by convention
    least: int | None  # a lower bound, by convention


class Tables(Struct, forbid_unknown_fields=True):
    types: dict[str, str] = {}
    constants: dict[str, str] = {}
    macros: dict[str, str] = {}
    fallback_macros: dict[str, str] = {}
    guards: dict[str, int] = {}
    fallback_guards: dict[str, Demand] = {}
    launchers: dict[str, Launcher] = {}
    dispatchers: dict[str, dict[str, list[str]]] = {}
    calls: dict[str, str] = {}
    fallback_calls: dict[str, str] = {}
    counted_calls: dict[str, CountedCall] = {}
    members: dict[str, str] = {}
    list_members: dict[str, str] = {}
    groups: dict[str, dict[str, str]] = {}
    properties: dict[str, int | tuple[int, int, int]] = {}
    constants_for: dict[str, dict[str, str]] = {}
    fallback_constants: dict[str, str] = {}
    prologues: dict[str, Prologue] = {}
    bounds: dict[str, int] = {}
    conventions: dict[str, int] = {}
    floors: dict[str, int] = {}
    defines: dict[str, dict[str, str]] = {}
    names: dict[str, list[str]] = {}


def _pattern(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


def _first_match(table: Mapping[str, Entry], name: str) -> Entry | None:
    return next((entry for glob, entry in table.items() if fnmatch.fnmatchcase(name, glob)), None)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


class Models:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.defines = tables.defines
        self.target_macros = frozenset(
            name for name, _ in tables.defines["cuda"].items() ^ tables.defines["rocm"].items()
        )
        self.stubs = frozenset(tables.names["stubs"])
        self.drivers = frozenset(tables.names["drivers"])
        self.types = {name.rpartition("::")[2]: (name.split("::")[:-1], kind) for name, kind in tables.types.items()}
        self._fallback_calls = {_plain(name): meaning for name, meaning in tables.fallback_calls.items()}
        self._limits: dict[str, Limits] = {}
        self._patterns: dict[str, re.Pattern[str]] = {}
        self._matches: dict[tuple[str, str], bool] = {}
        self._demands: dict[str, Demand | None] = {}
        self._counted_calls: dict[tuple[str, ...], CountedCall | None] = {}

    @cached_property
    def modelled_names(self) -> frozenset[str]:
        """Names whose meaning is known, so that the tree's macros for them stay unexpanded."""
        tables = self.tables
        return frozenset(
            (
                *tables.guards,
                *tables.launchers,
                *tables.calls,
                *tables.constants,
                *self.types,
                *self.stubs,
                *tables.names["keywords"],
            )
        )

    @cached_property
    def tests_of_32_bits(self) -> re.Pattern[str]:
        """A check against the largest `int`, or a function that asks whether 32-bit indices will do."""
        limits, tests = ("|".join(map(re.escape, self.tables.names[group])) for group in ("int_limits", "width_tests"))
        return re.compile(rf"(?:CHECK|ASSERT|ENFORCE|EXPECTS)[^;]{{0,200}}?(?:{limits})|{tests}")

    @cached_property
    def failures(self) -> re.Pattern[str]:
        """Finds the words with which a function may end for good."""
        names = (name.rpartition("::")[2] for name, meaning in self.tables.calls.items() if meaning == "fail")
        return re.compile(rf"\b(?:{'|'.join(map(re.escape, ('throw', *names)))})\b")

    def meaning(self, parts: tuple[str, ...]) -> str | None:
        """Of a function, by its name with its namespace, or else by its name alone."""
        return self.tables.calls.get("::".join(parts[-2:])) or self.tables.calls.get(parts[-1])

    def is_a(self, group: str, name: str) -> bool:
        """Whether a name matches one of the patterns in `[names]`."""
        found = self._matches.get((group, name))
        if found is None:
            if group not in self._patterns:
                self._patterns[group] = _pattern(self.tables.names[group])
            found = self._matches[group, name] = self._patterns[group].match(name) is not None
        return found

    def gives_a_size(self, accessor: str) -> bool:
        return self.is_a("size_accessors", accessor) and not self.is_a("small_counts", accessor)

    def fallback_call(self, name: str) -> str | None:
        """Case and underscores do not count."""
        plain = _plain(name)
        return self._fallback_calls.get(plain) or ("ceil_div" if self.is_a("ceil_divisions", plain) else None)

    def fallback_guard(self, name: str) -> Demand | None:
        """What a check that the tree does not define demands of its first argument, or of its first two."""
        if name not in self._demands:
            self._demands[name] = _first_match(self.tables.fallback_guards, name.upper())
        return self._demands[name]

    def counted_call(self, parts: tuple[str, ...]) -> CountedCall | None:
        """By the function's name, or that and its class or namespace. A HIP library goes by its CUDA twin's entry."""
        if parts not in self._counted_calls:
            name = re.sub(r"^hip(?=[a-z])", "cu", parts[-1])
            names = [full for full in (name, "::".join(parts[-2:])) if self._counted_pattern.match(full)]
            self._counted_calls[parts] = _first_match(self.tables.counted_calls, names[0]) if names else None
        return self._counted_calls[parts]

    @cached_property
    def _counted_pattern(self) -> re.Pattern[str]:
        return _pattern(list(self.tables.counted_calls))

    def dispatcher(self, name: str) -> dict[str, list[str]] | None:
        """The type names that a dispatch macro defines for its lambda, each with its alternatives."""
        matches = name.isupper() and self._dispatcher_pattern.match(name)
        return _first_match(self.tables.dispatchers, name) if matches else None

    @cached_property
    def _dispatcher_pattern(self) -> re.Pattern[str]:
        return _pattern(list(self.tables.dispatchers))

    def limits(self, name: str) -> Limits:
        """What a variable's name says of its size. Case and underscores do not count."""
        if name not in self._limits:
            plain = _plain(re.sub(r"\.(?=[yz]$)", "_", name).rpartition(".")[2].partition("[")[0].removesuffix("()"))
            stated, usual, least = (
                min((most for pattern, most in table if pattern.match(plain)), default=None)
                for table in self._limit_patterns
            )
            self._limits[name] = Limits(stated, usual, least and min(least, stated or least))
        return self._limits[name]

    @cached_property
    def _limit_patterns(self) -> list[list[tuple[re.Pattern[str], int]]]:
        return [
            [(_pattern([_plain(glob) for glob in table if table[glob] == most]), most) for most in set(table.values())]
            for table in (self.tables.bounds, self.tables.conventions, self.tables.floors)
        ]


@cache
def _builtin() -> list[dict[str, Any]]:
    return [tomllib.loads(path.read_text("utf-8")) for path in sorted(Path(__file__).parent.glob("*.toml"))]


def _merge(into: dict[str, Any], table: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if isinstance(value, Mapping) and isinstance(into.setdefault(key, {}), dict):
            _merge(into[key], value)
        else:
            into[key] = [*into[key], *value] if isinstance(value, list) and isinstance(into.get(key), list) else value


def _require(value: str, valid: frozenset[str], where: str) -> None:
    if value not in valid:
        nearest = difflib.get_close_matches(value, valid, 1, 0)[0]
        raise KscanError(f"{where}: `{value}` is unknown; did you mean `{nearest}`?")


def load(extra: Mapping[str, Any] | None = None) -> Models:
    """The built-in models, and a project's own on top."""
    merged: dict[str, Any] = {}
    for name in extra or ():
        _require(name, frozenset(Tables.__struct_fields__), "models")
    for table in (*_builtin(), extra or {}):
        _merge(merged, table)
    merged["counted_calls"] = {**(extra or {}).get("counted_calls", {}), **merged["counted_calls"]}  # its own first
    tables = validated(merged, Tables)
    for section in ("calls", "fallback_calls", "members", "list_members"):
        for name, meaning in getattr(tables, section).items():
            _require(meaning, MEANINGS, f"{section}.{name}")
    for name, kind in tables.types.items():
        _require(kind, TYPE_KINDS | frozenset(tables.types), f"types.{name}")
    return Models(tables)
