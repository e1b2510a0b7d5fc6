"""The states that a jump saves, to be joined where it lands."""

from __future__ import annotations

from msgspec import Struct

from kscan.symbolic.paths import Path
from kscan.symbolic.values import Cell, Value


class Exit(Struct, eq=False):
    path: Path
    writes: dict[Cell, Value | None]
    value: Value | None = None


class Landing(Struct, eq=False):
    """Where `return`, `break` or `continue` arrive."""

    mark: int
    exits: list[Exit] = []
