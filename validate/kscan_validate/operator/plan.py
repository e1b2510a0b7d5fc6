"""What the machine with the source tells the machine with the GPU about a finding."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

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

Shape = tuple[int, ...]


def is_as_large(shapes: Iterable[Shape], example: Shape, limit: int) -> bool:
    """Whether one of the shapes is large in the fewest neighbouring dimensions that make the example so."""
    least = min(limit + 1, math.prod(example))
    ranges = [(first, stop) for stop in range(1, len(example) + 1) for first in range(stop)]
    large = [(first, stop) for first, stop in ranges if math.prod(example[first:stop]) >= least]
    first, stop = min(large, key=lambda span: span[1] - span[0])
    # Counted from the end, since a batch dimension may come and go. A range from the start takes in all of those.
    span = slice(first - len(example) if first else None, stop - len(example) or None)
    # A loop's count is tried just short of the limit.
    return any(math.prod(shape[span]) >= least - least // 1000 for shape in shapes)


class Target(Struct, frozen=True, kw_only=True):
    """Findings with the same target share one investigation."""

    kernels: tuple[str, ...]
    operators: tuple[str, ...]  # aten operators whose code leads to the finding
    goal: Goal
    limit: int
    on_host: bool = False
    name_is_enough: bool = False  # the kernels' names are theirs alone, so any operator that runs them will do
    shapes: tuple[tuple[int, ...], ...] = ()  # from the witnesses
    counts_threads: bool = False  # some finding is about a thread's number
    entered: tuple[str, ...] = ()  # the operators, or a project's own functions, that lead to the findings' entry
    needs_entry: bool = False  # of a project's own functions, only those will do
    tensors: tuple[str, ...] = ()  # the parameters that take the findings' examples to the limit
    grid_dims: tuple[int, ...] = ()  # those of the grid that pass their limit, where that is known
    plane: int = 0  # where the findings need the limit passed within the last few dimensions alone, how many

    def covers(self, kernel: str, operators: Iterable[str]) -> bool:
        if self.kernels and kernel not in self.kernels:
            return False
        return self.name_is_enough or not set(self.operators).isdisjoint(operators)

    def is_reached_by(self, shape: Shape, example: Iterable[Shape]) -> bool:
        """Whether this is one of the example's tensors that take it to the limit."""
        # One block or thread may stand for many elements, or for few.
        least = self.limit if self.goal in ("offset", "count") else max(map(math.prod, example))
        return 2 * math.prod(shape) > least

    def launches(self, profile: Profile) -> list[Launch]:
        return [launch for launch in profile.launches if self.covers(launch.kernel, launch.operators)]


class Site(Struct, frozen=True, kw_only=True):
    """A finding's place, from the root of its tree."""

    path: str
    line: int
    function: str
    source: str
    plane: int = 0  # where the witness passes the limit within its last few dimensions alone, how many

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def seen_from(self, other: Site) -> str:
        return f"line {self.line}" if self.path == other.path else f"{self.path.rpartition('/')[2]}:{self.line}"


class Example(Struct, frozen=True, kw_only=True):
    """The finding's witness, as far as a run can be held against it."""

    entry: str
    shapes: dict[str, tuple[int, ...]] = {}  # by parameter
    template: tuple[str | None, ...] = ()  # the kernel's arguments; None where any will do
    numbers: dict[str, int] = {}  # the large arguments that are not tensors
    has_twin_launch: bool = False  # the finding is at one of several launches of its kernel


class Plan(Struct, frozen=True, kw_only=True):
    target: Target
    site: Site
    example: Example | None = None  # the first release wrote none
    version: str = ""  # of the scanned source, where it says
    commit: str = ""
    suspects: tuple[Site, ...] = ()  # other findings that the same failure could belong to
    siblings: tuple[Site, ...] = ()  # the same fault in other kernels
