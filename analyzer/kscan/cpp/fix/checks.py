"""Write a check: in the project's own macro, and in arithmetic that cannot itself overflow."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kscan.cpp.fix.program import Program, Unfit
from kscan.cpp.fix.spelling import Style
from kscan.cpp.frontend.tokens import after_closing
from kscan.cpp.index.units import Unit
from kscan.explain.ceilings import Formula, Limit, Named, Operation
from kscan.symbolic.integers import INT64

_STATEMENT = re.compile(r"(?<=[;{}])\s*([A-Z][A-Z0-9_]+)\s*\(")
_COMPARES = re.compile(r"[<>=!]=| [<>] ")
_INNER_BRACKETS = re.compile(r"\([^()]*\)")
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%": 2}
_HAS_TORCH_CHECK = re.compile(
    r"(?:ATen|c10/cuda)/.*|c10/util/Exception\.h|torch/(?:extension|all|torch|types|script)\.h"
)
_NOT_FOR_INPUTS = re.compile(r"KERNEL|DEVICE|STATIC|INTERNAL")
_OPPOSITE = {"<": ">=", ">=": "<", "==": "!=", "!=": "=="}
_WIDTH = 120
_NARROW = 100  # limits that fit in this share a line


@dataclass(frozen=True)
class Form:
    """What stands between the condition and the message, and after the message."""

    opening: str
    between: str
    closing: str
    header: str = ""  # that it needs


_TORCH_CHECK = Form("TORCH_CHECK(", ", ", ");")
_THROW = Form("if (", ") throw std::length_error(", ");", "stdexcept")


def _forms_in(unit: Unit) -> Iterator[Form]:
    """As the file calls them. One that is given no comparison may take a status, for which zero is good."""
    models, code = unit.index.models, unit.code
    for call in _STATEMENT.finditer(code):
        name, end = call[1], after_closing(code, call.end() - 1, len(code))
        macro = unit.macro(name, call.end())
        is_check = models.tables.guards.get(name) == 0 or models.fallback_guard(name) == "true"
        if not is_check or end is None or models.is_a("debug_checks", name) or _NOT_FOR_INPUTS.search(name):
            continue
        if "RETURN" in name or (macro and ("return" in macro.body or "assert" in macro.body or not macro.body)):
            continue
        listed = code[call.end() : end - 1]
        while _INNER_BRACKETS.search(listed):
            listed = _INNER_BRACKETS.sub("", listed)
        condition, *rest = [argument.strip() for argument in listed.split(",")]
        if not _COMPARES.search(condition):
            continue
        if rest[:1] == ['""'] or name == "TORCH_CHECK":
            yield Form(f"{name}(", ", ", ");")
        elif not rest:
            is_stream = code[end : end + 80].lstrip().startswith("<<")
            yield Form(f"{name}(", ") << ", ";") if is_stream else Form(f"{name}(", " && ", ");")


def form_for(program: Program, unit: Unit) -> Form:
    """The file's own, else one that a header gives it, else an exception."""
    project = program.index.project
    if own := Counter(_forms_in(unit)):
        return own.most_common(1)[0][0]
    closure = project.closure(unit.path)
    if any(_HAS_TORCH_CHECK.fullmatch(name) for path in closure for name in project.files[path].includes):
        return _TORCH_CHECK
    for path in closure:
        for form in _forms_in(program.index.unit(path)):
            if not closure.keys().isdisjoint(project.macro_files.get(form.opening[:-1], ())):
                return form
    return _THROW


def _largest(formula: Formula) -> int:
    if isinstance(formula, Operation):
        left, right = _largest(formula.left), _largest(formula.right)
        return left * right if formula.op == "*" else left + right if formula.op in "+-" else left
    return abs(formula) if isinstance(formula, int) else 2**formula.bits


def can_fail(limit: Limit) -> bool:
    return _largest(limit.value) > limit.most


def _spelled(formula: Formula, style: Style, type_: str, *, is_wide: bool = False) -> str:
    """Each operator gets one operand of `type_`. `is_wide` says that the one above has it already."""
    if isinstance(formula, int):
        return str(formula)
    if isinstance(formula, Named):
        text = formula.text
        bare = text[1:-1] if text.startswith("(") and after_closing(text, 0, len(text)) == len(text) else text
        return text if is_wide else bare.join(style.cast_to(type_, bare))
    op, left, right = formula.op, formula.left, formula.right
    if op in "/%":  # must round as integers do
        if _largest(left) > INT64.maximum or _largest(right) > INT64.maximum + 1:
            raise Unfit("its limit cannot be worked out in 64 bits")
        if type_ == "double":
            whole = _spelled(formula, style, style.wide)
            return f"({whole})" if is_wide else whole.join(style.cast_to(type_, whole))
    cast_on_left = not isinstance(left, int) and (isinstance(left, Operation) or not isinstance(right, Operation))
    texts = [
        _spelled(left, style, type_, is_wide=not cast_on_left),
        _spelled(right, style, type_, is_wide=cast_on_left),
    ]
    for number, side in enumerate((left, right)):
        is_looser = isinstance(side, Operation) and _PRECEDENCE[side.op] < _PRECEDENCE[op] + number
        if is_looser and not (type_ == "double" and side.op in "/%"):  # type: ignore[union-attr]
            texts[number] = f"({texts[number]})"
    return f" {op} ".join(texts)


def _value(formula: Formula, style: Style) -> str:
    """A `double` is exact far past any limit, and beyond that it rounds but does not wrap."""
    return _spelled(formula, style, style.wide if _largest(formula) <= INT64.maximum else "double", is_wide=True)


def _condition(limit: Limit, style: Style) -> str:
    cases = [f"{_value(case.left, style)} {case.op} {_value(case.right, style)}" for case in limit.unless]
    return " || ".join([*cases, f"{_value(limit.value, style)} <= {limit.most}"])


def require_writable(unit: Unit, limit: Limit) -> None:
    if unit.path.endswith(".c"):
        raise Unfit("kscan writes no checks in C")
    _condition(limit, Style("int64_t", "c"))


def _failure(limit: Limit, style: Style) -> str:
    cases = [f"{_value(case.left, style)} {_OPPOSITE[case.op]} {_value(case.right, style)}" for case in limit.unless]
    return " && ".join([*cases, f"{_value(limit.value, style)} > {limit.most}"])


def statement(form: Form, limits: Sequence[Limit], style: Style, message: str, indent: str | None) -> str:
    """On one line if that fits or has no `indent`, else with a line for the message, and then for each limit."""
    spell, joint = (_failure, " ||") if form is _THROW else (_condition, " &&")
    is_alone = len(limits) == 1 and form.between != " && "
    spelled = {f"({spell(each, style)})" if each.unless and not is_alone else spell(each, style) for each in limits}
    parts = sorted(spelled, key=lambda text: (len(text), text))
    condition = f"{joint} ".join(parts)
    line = f'{form.opening}{condition}{form.between}"{message}"{form.closing}'
    if indent is None or len(indent + line) <= _WIDTH:
        return line
    hanging = f"\n{indent}{' ' * len(form.opening)}"
    between = form.between.replace(" ", f"\n{indent}  ", 1) if form is _THROW else form.between.rstrip() + hanging
    if len(hanging + condition) > _NARROW:
        condition = (joint + hanging).join(parts)
    return f'{form.opening}{condition}{between}"{message}"{form.closing}'
