"""What the machine with the source tells the machine with the GPU about a finding."""

from __future__ import annotations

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

    def covers(self, kernel: str, operators: Iterable[str]) -> bool:
        if self.kernels and kernel not in self.kernels:
            return False
        return self.name_is_enough or not set(self.operators).isdisjoint(operators)

    def launches(self, profile: Profile) -> list[Launch]:
        return [launch for launch in profile.launches if self.covers(launch.kernel, launch.operators)]


class Site(Struct, frozen=True, kw_only=True):
    """A finding's place, from the root of the PyTorch tree."""

    path: str
    line: int
    function: str
    source: str
    plane: int = 0  # where the witness passes the limit within its last few dimensions alone, how many

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Plan(Struct, frozen=True, kw_only=True):
    target: Target
    site: Site
    version: str = ""  # of the scanned source, where it says
    commit: str = ""
    suspects: tuple[Site, ...] = ()  # other findings that the same failure could belong to
    siblings: tuple[Site, ...] = ()  # the same fault in other kernels
