"""What a language hands over about one file, to be judged."""

from __future__ import annotations

from msgspec import Struct

from kscan.findings import Problem
from kscan.symbolic.locations import SourceUnit
from kscan.symbolic.observations import Observations


class Kernel(Struct, kw_only=True):
    name: str
    lo: int
    hi: int
    launched: bool = False  # evaluated from a launch in the tree
    problem: str = ""  # why it was not analysed


class Survey(Struct, kw_only=True):
    unit: SourceUnit
    runs: list[Observations]
    kernels: list[Kernel]
    warnings: list[Problem] = []
