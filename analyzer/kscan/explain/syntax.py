"""What a report needs of a language."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from kscan.findings import Edit
from kscan.symbolic.locations import Location, SourceUnit
from kscan.symbolic.observations import Hazard


@dataclass
class Widening:
    edits: dict[tuple[str, int, int], Edit] = field(default_factory=dict)
    safe: bool = True  # they keep the build and its results, and together they cure the fault
    example: str = ""  # the widened expression
    variables: list[str] = field(default_factory=list)  # whose type changes
    refusal: str = ""  # why the edits may not be written, though a repro can still try them

    def listed(self) -> tuple[Edit, ...]:
        return tuple(self.edits[key] for key in sorted(self.edits))


def edit(unit: SourceUnit, lo: int, hi: int, text: str) -> Edit:
    (line, column), (end_line, end_column) = unit.source.position(lo), unit.source.position(hi)
    return Edit(path=unit.path, line=line, column=column, end_line=end_line, end_column=end_column, text=text)


class Syntax(Protocol):
    def spell(self, site: Location) -> str:
        """The expression as the user wrote it or as its macro expands, or the name that is declared."""

    def is_forwarded(self, site: Location) -> bool:
        """Whether it stands for a list of arguments that are passed on."""

    def launch_head(self, site: Location) -> Location:
        """A launch without its arguments, which can run to many lines."""

    def definition_of(self, site: Location) -> Location | None:
        """Where the code is written, if that is not where it is used."""

    def wide_type(self, site: Location) -> str: ...

    def widen(self, main: Hazard, others: Iterable[Hazard]) -> Widening:
        """The edits that make these values 64 bits wide."""
