"""What a wider argument does to a function template. The template is never retyped: it may also serve floats."""

from __future__ import annotations

from kscan.cpp.fix.program import Item, Unfit
from kscan.cpp.fix.static_types import Types, is_auto
from kscan.cpp.fix.uses import Use
from kscan.cpp.ir import nodes as ir


def _deduced(types: Types, use: Use) -> list[tuple[ir.Function, Item]]:
    """Each declaration of the template, with the parameter that the argument decides."""
    functions = (types.program.parent[parameter] for parameter in use.targets)
    return [(f, p) for f, p in zip(functions, use.targets, strict=True) if isinstance(f, ir.Function)]


def tied_arguments(types: Types, use: Use) -> list[Item]:
    assert isinstance(use.by, ir.Call | ir.Launch)
    if use.role == "extreme":
        return [*use.by.arguments]
    function, parameter = _deduced(types, use)[0]
    pairs = zip(use.by.arguments, function.parameters, strict=False)
    return [argument for argument, declared in pairs if parameter in types.meanings(declared.type.base)]


def typed_by(types: Types, use: Use) -> list[Item]:
    """The variables and casts that get their type from the template parameter. Raises Unfit if anything else does."""
    program, deduced = types.program, _deduced(types, use)
    if not any(function.body for function, _ in deduced):
        raise Unfit(f"`{deduced[0][0].name}` may not be instantiated for a 64-bit type")
    found: list[Item] = []
    for function, parameter in deduced:
        for name in program.uses[parameter]:
            by = program.parent[name]
            holder = program.parent[by] if isinstance(by, ir.TypeName) else by
            is_scalar = not isinstance(by, ir.TypeName) or not (by.pointers or by.dims)
            if not is_scalar or not (isinstance(holder, ir.Variable | ir.Function) or types.cast_type(holder)):
                raise Unfit(f"`{function.name}` does more with its type than hold numbers in it")
            found += [] if isinstance(holder, ir.Function) else [holder]
    return found


def returns_its_argument(types: Types, use: Use) -> bool:
    return any(is_auto(f.result) or types.of(f) is parameter for f, parameter in _deduced(types, use))


def divides(types: Types, use: Use) -> bool:
    """Whether it most likely gives a smaller number than it gets."""
    nodes = (each for function, _ in _deduced(types, use) for each in types.program.under(function))
    return any(isinstance(each, ir.Binary) and each.op in ("/", "%") for each in nodes)
