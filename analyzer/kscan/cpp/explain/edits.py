"""C++'s nodes as the user wrote them."""

from __future__ import annotations

from kscan.cpp.frontend.tokens import WORD
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.locations import Location


def opened(site: Location) -> tuple[Unit, ir.Node]:
    """The core holds C++'s units and nodes without knowing them."""
    assert isinstance(site.unit, Unit) and isinstance(site.node, ir.Node)
    return site.unit, site.node


def written(unit: Unit, node: ir.Node) -> str:
    return " ".join(unit.source.text[node.lo : node.hi].split())


def is_written(unit: Unit, node: ir.Node) -> bool:
    """Whether the node's span holds the node itself, rather than the use of a macro that it came from."""
    if isinstance(node, ir.Binary):
        return node.written
    first = WORD.match(unit.source.text, node.lo, node.hi)
    macro = unit.macro(first[0], node.lo) if first else None
    return node.lo < node.hi and (macro is None or macro.parameters is None)
