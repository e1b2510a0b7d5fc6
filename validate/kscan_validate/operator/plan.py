"""What the machine with the source tells the machine with the GPU about a finding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from kscan_validate.operator.example import Example, Shape
from kscan_validate.operator.observations import Launch, Profile

# What must pass the limit: an offset, a count that still fits but whose next step does not,
# a launch's grid, or its threads along one dimension.
Goal = Literal["offset", "count", "grid", "threads"]
GOALS: dict[str, Goal] = {
    "index-overflow": "offset",
    "size-narrowing": "offset",
    "loop-overflow": "count",
    "grid-limit": "grid",
    "hip-launch-overflow": "threads",
}
GRID_LIMIT = 65_535
INT_LIMIT = 2**31 - 1
_FAMILY_NAME = 20  # characters that the names of generated kernels share at the least


class Launched(Protocol):
    @property
    def kernel(self) -> str: ...
    @property
    def operators(self) -> Sequence[str]: ...
    @property
    def owners(self) -> Sequence[str]: ...


class Target(Struct, frozen=True, kw_only=True):
    """Findings with the same target share one investigation."""

    kernels: tuple[str, ...]
    operators: tuple[str, ...]  # aten operators whose code leads to the finding
    goal: Goal
    limit: int
    on_host: bool = False
    name_is_enough: bool = False  # the kernels' names are theirs alone, so any operator that runs them will do
    owner: str = ""  # tells namesakes apart: the functor that holds the findings, or a Triton kernel's module
    shapes: tuple[Shape, ...] = ()  # from the witnesses
    examples: tuple[Example, ...] = ()  # one of each kind among the findings'
    counts_threads: bool = False  # some finding is about a thread's number
    entered: tuple[str, ...] = ()  # the operators, or a project's own functions, that lead to the findings' entry
    needs_entry: bool = False  # of a project's own functions, only those will do
    grid_dims: tuple[int, ...] = ()  # those of the grid that pass their limit, where that is known

    @property
    def is_wrap(self) -> bool:
        return self.goal in ("offset", "count")

    def is_named(self, kernel: str) -> bool:
        """A launcher that picks among generated kernels picks by the GPU, so one of their family will do."""
        is_family = (
            self.on_host
            and len(self.kernels) > 2
            and len({name[:_FAMILY_NAME] for name in (*self.kernels, kernel)}) == 1
        )
        return not self.kernels or kernel in self.kernels or is_family

    def covers(self, launch: Launched) -> bool:
        is_owned = not (self.owner and launch.owners) or any(f".{self.owner}".endswith(f".{x}") for x in launch.owners)
        is_within = self.name_is_enough or not set(self.operators).isdisjoint(launch.operators)
        return self.is_named(launch.kernel) and is_owned and is_within

    def launches(self, profile: Profile) -> list[Launch]:
        return list(filter(self.covers, profile.launches))


class Site(Struct, frozen=True, kw_only=True):
    """A finding's place, from the root of its tree."""

    path: str
    line: int
    function: str
    source: str
    is_particular: bool = False  # as its example is

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def seen_from(self, other: Site) -> str:
        return f"line {self.line}" if self.path == other.path else f"{self.path.rpartition('/')[2]}:{self.line}"


class Plan(Struct, frozen=True, kw_only=True):
    target: Target
    site: Site
    example: Example | None = None  # the first release wrote none
    version: str = ""  # of the scanned source, where it says
    commit: str = ""
    parameters: tuple[str, ...] = ()  # of a project's function that Python calls, since a compiled one names none
    suspects: tuple[Site, ...] = ()  # other findings that the same failure could belong to
    siblings: tuple[Site, ...] = ()  # the same fault in other kernels
