"""What a language hands over about one file, to be judged."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from kscan.findings import Cause, Problem
from kscan.symbolic.locations import Location, SourceUnit, Span
from kscan.symbolic.observations import Observations


class Kernel(Struct, kw_only=True):
    name: str
    lo: int
    hi: int
    launched: bool = False  # evaluated from a launch in the tree
    problem: str = ""  # why it was not analysed


class Gap(NamedTuple):
    """Code with a way in that was not evaluated, so that nothing in it is known to be safe."""

    span: Span
    cause: Cause
    reason: str


class Unevaluated(NamedTuple):
    """A site that only the syntax shows."""

    site: Location
    cause: Cause


class Survey(Struct, kw_only=True):
    unit: SourceUnit
    runs: list[Observations]
    kernels: list[Kernel]
    platforms: tuple[str, ...] = ("cuda",)  # that the file is built for
    gaps: list[Gap] = []
    unevaluated: list[Unevaluated] = []
    warnings: list[Problem] = []

    @property
    def ways_in(self) -> tuple[tuple[str, str], ...]:
        """The path and name of each that leads to a site."""
        runs = (seen for seen in self.runs if seen.launches or any(hazard.uses for hazard in seen.hazards))
        return tuple(dict.fromkeys((seen.site.unit.path, seen.entry) for seen in runs if seen.is_way_in and seen.site))
