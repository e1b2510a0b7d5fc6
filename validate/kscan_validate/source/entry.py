"""The `extern "C"` function through which a script calls a launcher or a kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kscan_validate.source.plan import Glue
from kscan_validate.source.unit.signature import Parameter, Signature

LAUNCH_INPUTS = ("grid.x", "grid.y", "grid.z", "block.x", "block.y", "block.z", "shared bytes")


@dataclass(frozen=True)
class Target:
    function: str
    is_kernel: bool
    template: Mapping[str, str | None]
    namespaces: Sequence[tuple[str, ...]]  # of its callers, whose names the template arguments may use
    prologue: Sequence[str] = ()
    setup: str = ""


def entry_code(target: Target, signature: Signature, glue: Glue) -> str:
    """The parameters are declared as in the source, `#if` lines and all, so the compiler works out their types."""
    namespaces = [name for name in signature.scope if name]
    inputs = ", ".join(f"{c_type} {name}" for c_type, name in glue.inputs)
    template = list(_template_arguments(target, signature))
    function = target.function + (f"<{', '.join(name for name, _ in template)}>" if template else "")

    body = [*target.prologue]
    arguments = []
    for parameter in signature.parameters:
        body += [*parameter.directives, f"auto& {parameter.name} = kscan::argument<void({parameter.declaration})>();"]
        body += glue.statements.get(parameter.name, ())
        arguments += [*parameter.directives, f", {parameter.name}"]
    body += [*signature.closing_directives, *target.setup.splitlines()]
    arguments += signature.closing_directives

    if target.is_kernel:
        body += [
            "const dim3 kscan_grid(in_grid_x, in_grid_y, in_grid_z), kscan_block(in_block_x, in_block_y, in_block_z);",
            f"KSCAN_ALLOW_SHARED_MEMORY(in_shared_bytes, {function});",
        ]
        call = f"{function}<<<kscan_grid, kscan_block, in_shared_bytes>>>"
    else:
        call = function
    if any(line.startswith("#") for line in arguments):
        # Which argument comes first depends on the branches, so each one follows a comma.
        body += [f"auto kscan_invoke = [&](int, auto&... all) {{ return {call}(all...); }};"]
        body += ["kscan::keep_result([&] { return kscan_invoke(0", *arguments, "); });"]
    else:
        body += [f"kscan::keep_result([&] {{ return {call}({''.join(arguments).removeprefix(', ')}); }});"]

    lines = [f"namespace {name} {{" for name in namespaces]
    lines += [f"KSCAN_EXPORT const char* kscan_call({inputs}) {{"]
    lines += [f"  using namespace ::{'::'.join(scope)};" for scope in target.namespaces]
    lines += [f"  {definition}" for _, definition in template]
    lines += ["  return kscan::run([&] {", *(f"    {line}" for line in body), "  });", "}"]
    return "\n".join([*lines, *("}" for _ in namespaces), ""])


def _template_arguments(target: Target, signature: Signature) -> Iterator[tuple[str, str]]:
    """The name of each template parameter, and C++ that gives the name its value."""
    for parameter in signature.template:
        value = target.template.get(parameter.name) or parameter.default or _guess(parameter)
        if parameter.is_pack:
            return
        if parameter.declaration.startswith("template") or value == parameter.name:
            yield value, ""
        elif parameter.is_type:
            yield parameter.name, f"using {parameter.name} = {value};"
        else:
            declared = parameter.declaration.removesuffix(parameter.name)
            is_typed = "*" in declared or "&" in declared or not re.fullmatch(r"-?\d+", value)
            value = value if is_typed else f"static_cast<{declared}>({value})"
            yield parameter.name, f"static constexpr auto {parameter.name} = {value};"


def _guess(parameter: Parameter) -> str:
    if parameter.is_type:
        return "int" if re.search(r"ind|idx|offset|size", parameter.name, re.IGNORECASE) else "float"
    return "false" if "bool" in parameter.declaration else "1"
