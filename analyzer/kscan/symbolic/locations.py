"""Places in source, as far as the core needs to know them. Each language supplies the nodes."""

from __future__ import annotations

import os
from typing import Literal, Protocol

from msgspec import Struct

from kscan.source import SourceText


class Span(Protocol):
    """Character offsets in a file. To its own language, this is a node."""

    lo: int
    hi: int


class Function(Span, Protocol):
    name: str


class SourceUnit(Protocol):
    """One file, as one target sees it."""

    path: str

    @property
    def source(self) -> SourceText: ...

    @property
    def code(self) -> str:
        """The text with its comments blanked, so that offsets hold."""

    def statement_start(self, offset: int) -> int: ...

    def is_built_for(self, platform: str, offset: int) -> bool: ...


class Location(Struct, frozen=True):
    unit: SourceUnit
    node: Span
    function: Function | None
    role: Literal["expression", "local", "parameter", "field", "result"] = "expression"

    @property
    def file_and_line(self) -> str:
        return f"{os.path.basename(self.unit.path)}:{self.unit.source.position(self.node.lo)[0]}"
