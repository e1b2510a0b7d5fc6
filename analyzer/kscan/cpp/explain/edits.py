"""The smallest edits that make a value 64 bits wide, from where it is computed to where it is used."""

from __future__ import annotations

import re
from collections.abc import Iterable

from kscan.cpp.frontend.tokens import WORD
from kscan.cpp.index.callers import is_private
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.explain.syntax import Widening, edit
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard

_UNSIGNED = re.compile(r"\b(?:unsigned|uint|u32)")
_PLAIN_OPERAND = re.compile(r"[\w.>\[\]-]+")


def opened(site: Location) -> tuple[Unit, ir.Node]:
    """The core holds C++'s units and nodes without knowing them."""
    assert isinstance(site.unit, Unit) and isinstance(site.node, ir.Node)
    return site.unit, site.node


def wide_type(unit: Unit) -> str:
    return "long" if unit.path.endswith(".cl") else "int64_t"


def written(unit: Unit, node: ir.Node) -> str:
    return " ".join(unit.source.text[node.lo : node.hi].split())


def is_written(unit: Unit, node: ir.Node) -> bool:
    """Whether the node's span holds the node itself, rather than the use of a macro that it came from."""
    if isinstance(node, ir.Binary):
        return node.written
    first = WORD.match(unit.source.text, node.lo, node.hi)
    macro = unit.macro(first[0], node.lo) if first else None
    return node.lo < node.hi and (macro is None or macro.parameters is None)


def _cast(unit: Unit, operand: str) -> tuple[str, str]:
    if not unit.path.endswith((".cl", ".c")):
        return "static_cast<int64_t>(", ")"
    return (f"({wide_type(unit)})", "") if _PLAIN_OPERAND.fullmatch(operand) else (f"({wide_type(unit)})(", ")")


def _wrap(result: Widening, unit: Unit, node: ir.Node) -> None:
    if not is_written(unit, node):
        result.safe = False
        return
    for offset, text in zip((node.lo, node.hi), _cast(unit, written(unit, node)), strict=True):
        if text:
            result.edits[unit.path, offset, offset] = edit(unit, offset, offset, text)


def _operand_to_widen(node: ir.Node) -> ir.Node:
    if isinstance(node, ir.Assign):
        return node.value
    if isinstance(node, ir.Call):
        return node.arguments[0]
    while isinstance(node, ir.Binary) and node.op in ("*", "<<", "+", "-"):
        inner = node.right if isinstance(node.left, ir.Number) and node.op != "<<" else node.left
        if not isinstance(inner, ir.Binary) or inner.op not in ("*", "+", "-") or (inner.op != "*" and node.op == "*"):
            return inner
        node = inner
    return node


def _retype(result: Widening, unit: Unit, type_: ir.TypeName) -> None:
    if type_.pointers or not is_written(unit, type_):
        result.safe = False
    else:
        # A cast to unsigned can be a check against negative values, so the sign stays.
        prefix = "u" if _UNSIGNED.search(written(unit, type_)) else ""
        result.edits[unit.path, type_.lo, type_.hi] = edit(unit, type_.lo, type_.hi, prefix + wide_type(unit))


def _other_declarations(site: Location) -> list[tuple[Unit, ir.Function | ir.Instantiation]]:
    function, unit = site.function, opened(site)[0]
    if not isinstance(function, ir.Function):
        return []
    found = unit.index.visible(unit, function.name)
    if not any(item.node is function and is_private(item) for item in found):
        found = [*found, *unit.index.anywhere(unit, function.name)]
    return [
        (item.unit, node)
        for item in dict.fromkeys(found)
        if isinstance(node := item.node, ir.Instantiation)
        or (isinstance(node, ir.Function) and node.lower_body is None)
        if len(node.parameters) == len(function.parameters)
    ]


def _widen_holder(result: Widening, site: Location) -> None:
    (unit, node), function = opened(site), site.function
    type_ = node if isinstance(node, ir.TypeName) else node.type if isinstance(node, ir.Variable | ir.Cast) else None
    if type_ is None:
        result.safe = False
        return
    _retype(result, unit, type_)
    result.safe &= site.role != "field" and (not isinstance(node, ir.Variable) or node.alone)
    if isinstance(node, ir.Variable) and node.name.isidentifier():
        result.variables.append(node.name)
    if site.role in ("parameter", "result") and isinstance(function, ir.Function):
        for other_unit, other in _other_declarations(site):
            result.safe = False  # its signature is written in more places, and other builds may rely on it
            if node in function.parameters:
                _retype(result, other_unit, other.parameters[function.parameters.index(node)].type)


def _innermost(hazard: Hazard) -> list[Hazard]:
    return [leaf for inner in hazard.inner for leaf in _innermost(inner)] or [hazard]


def widen(main: Hazard, others: Iterable[Hazard]) -> Widening:
    result = Widening()
    for hazard in (main, *others):
        unit = opened(hazard.site)[0]
        if hazard.kind in ("product", "round-up", "operation"):
            for part in _innermost(hazard):
                whole, operand = part.site.node, _operand_to_widen(opened(part.site)[1])
                _wrap(result, unit, operand)
                result.safe &= (operand.lo, operand.hi) != (whole.lo, whole.hi)  # else it is all inside a macro
        for holder in hazard.holders:
            _widen_holder(result, holder)
        for peer in hazard.peers:
            already_wide = isinstance(peer.node, ir.Cast) and dump.text(peer.node.type) == wide_type(opened(peer)[0])
            if not already_wide and not any(holder.node is peer.node for holder in hazard.holders):
                _wrap(result, *opened(peer))
        result.safe &= not hazard.pinned
        if hazard is main and hazard.kind in ("product", "round-up", "operation"):
            result.example = _example(hazard)
    result.variables = list(dict.fromkeys(result.variables))
    result.safe &= bool(result.edits)
    return result


def _example(hazard: Hazard) -> str:
    unit, node = opened(_innermost(hazard)[0].site)
    operand = _operand_to_widen(node)
    whole, part = (written(unit, item) if is_written(unit, node) else dump.text(item) for item in (node, operand))
    opening, closing = _cast(unit, part)
    if is_written(unit, node):
        text = unit.source.text
        return " ".join(f"{text[node.lo : operand.lo]}{opening}{part}{closing}{text[operand.hi : node.hi]}".split())
    return whole.replace(part, opening + part + closing, 1)
