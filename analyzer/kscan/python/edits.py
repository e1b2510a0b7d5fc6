"""The smallest edits that make a value 64 bits wide, in Triton's idiom."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

from kscan.explain.syntax import Widening, edit
from kscan.python.source.module import Function, Located, Module, Node, dotted, nodes, targets
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard

_LANGUAGE = re.compile(r"\b([\w.]+)\.(?:program_id|arange|load|store|constexpr)\b")
# These take a 64-bit number wherever they take a 32-bit one.
_TAKES_ANY_WIDTH = re.compile(r"(?:^|\.)(?:load|store|atomic_\w+|where|m(?:in|ax)(?:imum)?|cdiv|to)$")
_PINNED = (
    "it goes where Triton needs 32 bits or one type, or may give another result for 64: a block pointer's offsets, "
    "a variable that a loop or a branch assigns, or a call such as `tl.rand`; add the large part to the base pointer, "
    "or widen every assignment"
)


def opened(site: Location) -> tuple[Module, Located]:
    """The core holds Python's modules and nodes without knowing them."""
    assert isinstance(site.unit, Module) and isinstance(site.node, Node)
    return site.unit, site.node.tree


def language(site: Location) -> str:
    """What the code calls `triton.language`."""
    function, text = site.function, opened(site)[0].bare
    found = (function and _LANGUAGE.search(text, function.lo, function.hi)) or _LANGUAGE.search(text)
    return found[1] if found else "tl"


def _cast(site: Location, node: ast.expr, is_tensor: bool) -> list[tuple[int, str]]:
    """What to insert, and where. An argument that is 1 becomes a constant, which has no `.to`."""
    module, _ = opened(site)
    while isinstance(node, ast.Subscript) and is_tensor:
        node = node.value
    span, tl = module.node(node), language(site)
    if not is_tensor:
        return [(span.lo, f"{tl}.cast("), (span.hi, f", {tl}.int64)")]
    if isinstance(node, ast.Name | ast.Call | ast.Attribute):
        return [(span.hi, f".to({tl}.int64)")]
    before, after = module.bare[: span.lo].rstrip(), module.bare[span.hi : span.hi + 200]
    if re.search(r"(?:^|[^\w\])\s])\s*\($", before[-200:]) and after.lstrip().startswith(")"):
        return [(span.hi + after.index(")") + 1, f".to({tl}.int64)")]
    return [(span.lo, "("), (span.hi, f").to({tl}.int64)")]


def _names(node: ast.AST) -> set[str]:
    return {inner.id for inner in nodes(node) if isinstance(inner, ast.Name)}


@lru_cache(maxsize=16)
def _can_widen_everywhere(function: Function, name: str) -> bool:
    """Whether all that is computed from a variable may change its type too."""
    writes = [(target, each) for target, found in function.bindings.items() for each in found]
    reads = {each: _names(getattr(each, "iter", each)) for _, each in writes}
    derived, count = {name}, 0
    while count < len(derived):
        count = len(derived)
        derived |= {target for target, each in writes if derived & reads[each]}
    others = (call for call in function.calls if not _TAKES_ANY_WIDTH.search(dotted(call)))
    plain = [target for target, each in writes if target in derived and not isinstance(each, ast.For)]
    return (
        len(plain) == len(set(plain))
        and all(parameter.arg != name for parameter in function.parameters)
        and not any(derived & _names(argument) for call in others for argument in (*call.args, *call.keywords))
    )


def _program_id(site: Location, operand: ast.expr) -> ast.expr | None:
    """The call that a variable is set to, if it can be widened there, once for all its uses."""
    function = site.function
    if not (isinstance(operand, ast.Name) and isinstance(function, Function)):
        return None
    match function.bindings.get(operand.id):
        case [ast.Assign(targets=[ast.Name()], value=ast.Call() as call)] if dotted(call).endswith(".program_id"):
            return call if _can_widen_everywhere(function, operand.id) else None
    return None


def _operand(hazard: Hazard) -> tuple[ast.expr, bool] | None:
    """The one to widen, and whether it is surely a tensor."""
    _, node = opened(hazard.site)
    if len(hazard.operands) < 2:
        return None
    if isinstance(node, ast.BinOp):
        sides = [node.left, node.right][: 1 if isinstance(node.op, ast.LShift) else 2]
    elif isinstance(node, ast.AugAssign):
        return node.value, hazard.operands[1].declared is not None
    else:
        return None
    options = [(side, operand.declared is not None) for side, operand in zip(sides, hazard.operands, strict=False)]
    return max(options, key=lambda option: (option[1], not isinstance(option[0], ast.Constant)))


def _insert(result: Widening, module: Module, insertions: Iterable[tuple[int, str]]) -> None:
    for offset, text in insertions:
        result.edits[module.path, offset, offset] = edit(module, offset, offset, text)


def _replace(result: Widening, module: Module, node: Located, text: str) -> None:
    span = module.node(node)
    result.edits[module.path, span.lo, span.hi] = edit(module, span.lo, span.hi, text)


def _widen_product(result: Widening, hazard: Hazard, is_main: bool) -> None:
    site, chosen = hazard.site, _operand(hazard)
    if chosen is None:
        result.safe = False
        return
    module, span = opened(site)[0], site.node
    insertions = _cast(site, *chosen)
    origin = _program_id(site, chosen[0])
    _insert(result, module, _cast(site, origin, True) if origin else insertions)
    if is_main and not result.example:
        text = module.source.text[span.lo : max(span.hi, *(offset for offset, _ in insertions))]
        for offset, added in reversed(insertions):
            text = text[: offset - span.lo] + added + text[offset - span.lo :]
        result.example = " ".join(text.split())


def _widen_narrowing(result: Widening, site: Location) -> None:
    module, node = opened(site)
    written = (
        node.annotation
        if isinstance(node, ast.arg)
        else node.args[-1]
        if isinstance(node, ast.Call) and node.args
        else None
    )
    if written is None or dotted(written).rpartition(".")[2] not in ("int", "int32", "uint32"):
        result.safe = False
        return
    _replace(result, module, written, f"{language(site)}.int64")
    result.variables += [node.arg] if isinstance(node, ast.arg) else []


def _widen_start(result: Widening, site: Location) -> None:
    """Of a variable that a loop carries."""
    module, node = opened(site)
    assert isinstance(node, ast.expr)
    _insert(result, module, _cast(site, node, False))
    assigned = targets(module.statement_at(site.node.lo))
    result.variables += [target.id for target in assigned if isinstance(target, ast.Name) and len(assigned) == 1]


def widen(main: Hazard, others: Iterable[Hazard]) -> Widening:
    result = Widening()
    for hazard in (main, *others):
        for part in hazard.innermost() if hazard.kind in ("product", "operation") else ():
            _widen_product(result, part, hazard is main)
        if hazard.kind == "narrowing":
            _widen_narrowing(result, hazard.site)
        for holder in hazard.holders:
            _widen_start(result, holder)
        if hazard.pinned:
            result.safe, result.refusal = False, _PINNED
    result.variables = list(dict.fromkeys(result.variables))
    result.safe &= bool(result.edits)
    return result
