"""The constants that models give, and the properties of the device, on the target that is being evaluated."""

from __future__ import annotations

from kscan.cpp.machine import convert
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import integers, terms
from kscan.symbolic.integers import INT32
from kscan.symbolic.values import Int, Value

WARP_SIZE = "warpSize"


def _literal(text: str) -> Int | None:
    literal = integers.parse_literal(text)
    return literal and Int(terms.const(literal[0]), literal[1])


def named(m: Machine, name: str) -> Int | None:
    text, special = m.tables.constants.get(name), m.tables.constants_for
    if text is None:
        return None
    if m.index.project.options.windows:
        text = special["windows"].get(name, text)
    if name in special["rocm"]:
        text = special["rocm"][name] if m.index.platform == "rocm" else text
        if m.launch is None and m.scope.function is not None:
            m.varies_by_target.add((m.scope.unit, m.scope.function.lo))
    return _literal(text)


def fallback(m: Machine, name: str) -> Int | None:
    """For a name that the tree does not declare. It may be another library's, so the value is a guess."""
    number = _literal(m.tables.fallback_constants.get(name, ""))
    return number and Int(terms.estimate(number.term, 0, number.type.maximum), number.type)


def device_property(m: Machine, field: str) -> Value | None:
    properties = m.tables.properties
    if field == WARP_SIZE:
        return named(m, field)
    if f"{field}[0]" in properties:
        return convert.list_of(m, [_property(properties.get(f"{field}[{axis}]", 1)) for axis in range(3)])
    return _property(properties[field]) if field in properties else None


def _property(model: int | tuple[int, int, int]) -> Int:
    if isinstance(model, int):
        return Int(terms.const(model), INT32)
    least, usual, most = model
    return Int(terms.estimate(terms.const(usual), least, most), INT32)
