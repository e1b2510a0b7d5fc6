"""Write a torch script that calls a launcher with the arguments of a trace."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from kscan.errors import KscanError
from kscan.findings import Finding
from kscan.python.source.module import Module
from kscan.source import decode
from kscan.trace import Argument, Call, Run, Trace

_SCRIPT = '''\
{title!r}

import sys

import torch

sys.path.append({root!r})
from {module} import {entry}  # noqa: E402


def real(*shape, dtype="bfloat16"):
    made = torch.empty(shape, dtype=torch.bfloat16, device="cuda").uniform_(0.5, 1)
    return made.to(getattr(torch, dtype)){gradient}


def whole(*shape, dtype, value):
    return torch.full(shape, value, dtype=getattr(torch, dtype), device="cuda")


def control():
    return {control}


def example():
    return {example}


def listed(results):
    return list(results) if isinstance(results, (tuple, list)) else [results]


def checksum(tensor):
    return sum(piece.double().nan_to_num(0, 0, 0).sum().item() for piece in tensor.detach().flatten().split(1 << 24))


def run(make_arguments):
    """Returns a checksum of each argument and result."""
    torch.manual_seed(0)
    arguments = make_arguments()
    results = listed({call}){backward}
    return [checksum(value) for value in (*arguments.values(), *results) if torch.is_tensor(value)]


if __name__ == "__main__":
    # A fault that raises no error shows as checksums that change with `kscan --fix`.
    for case in (control, example):
        print("the", case.__name__, "ran, with checksums", run(case), flush=True)
'''
_BACKWARD = """
    outputs = [result for result in results if torch.is_tensor(result) and result.requires_grad]
    torch.autograd.backward(outputs, [torch.rand_like(output) for output in outputs])
    results += [argument.grad for argument in arguments.values() if torch.is_tensor(argument)]"""
# Not through autograd's engine, which would refuse the gradient of a tensor whose shape is only guessed.
_OWN_BACKWARD = """
    backward = next(result.grad_fn for result in results if torch.is_tensor(result) and result.grad_fn)
    with torch.no_grad():
        gradients = [torch.rand_like(r) if torch.is_tensor(r) and r.is_floating_point() else None for r in results]
        results += listed(backward.apply(*gradients))"""


def import_path(path: Path) -> tuple[Path, str]:
    """The folder to import from, and the module's name."""
    parts, folder = [] if path.stem == "__init__" else [path.stem], path.parent
    top = max(
        (up for up in path.parents if (up / "__init__.py").is_file()), key=lambda up: -len(up.parts), default=None
    )
    while top is not None and folder != top.parent:
        parts.insert(0, folder.name)
        folder = folder.parent
    if not all(part.isidentifier() for part in parts):
        raise KscanError(f"{path.name} cannot be imported by its name")
    return folder, ".".join(parts)


def _defaults(entry: Call) -> tuple[bool, dict[str, str]]:
    """Whether the entry is an autograd function, and its defaults that are literals, or else empty."""
    tree = ast.parse(decode(Path(entry.path).read_bytes()))
    found = next(n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.ClassDef) and n.lineno == entry.line)
    function = next(
        (n for n in ast.walk(found) if isinstance(n, ast.FunctionDef) and n.name in (entry.function, "forward")), None
    )
    if function is None:
        return True, {}
    given = function.args
    pairs = [
        *zip(given.args[::-1], given.defaults[::-1], strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    written = {
        p.arg: ast.unparse(node) if isinstance(node, ast.Constant | ast.UnaryOp) else "" for p, node in pairs if node
    }
    return isinstance(found, ast.ClassDef), written


def _name(entry: Call) -> str:
    """As it is written outside its module."""
    if not entry.scope:
        return entry.function
    module, owner = Module(entry.path, decode(Path(entry.path).read_bytes())), entry.scope[0]
    function = next(each for each in module.functions if each.tree.lineno == entry.line)
    if not (function.owner and not function.owner.parent and function.is_decorated("staticmethod")):
        raise KscanError(f"`{entry.function}` belongs to `{owner}`, which kscan cannot set up")
    is_mangled = entry.function.startswith("__") and not entry.function.endswith("__")
    prefix = "_" + owner.lstrip("_") if is_mangled else ""
    return f"{owner}.{prefix}{entry.function}"


def _value(argument: Argument, default: str | None) -> str:
    if argument.kind == "tensor":
        sizes = "".join(f"{size}, " for size in argument.shape or ())
        if "float" in argument.element or not argument.element:
            return f"real({sizes}dtype={argument.element!r})" if argument.element else f"real({sizes[:-2]})"
        return f"whole({sizes}dtype={argument.element!r}, value={argument.contents or 0})"
    if argument.kind == "array" and default is None:
        return f"[{', '.join(_value(member, None) for member in argument.members)}]"
    if argument.kind == "integer":
        return repr(bool(argument.value) if argument.type == "bool" else argument.value)
    if argument.type in ("None", "str"):
        return repr(argument.element) if argument.type == "str" else "None"
    return default if default is not None else "0.5" if argument.kind == "real" else "None"


def _arguments(run: Run, defaults: dict[str, str], by_position: bool) -> Iterator[str]:
    for argument in run.calls[0].arguments:
        value = _value(argument, defaults.get(argument.name))
        if by_position or (value and value != defaults.get(argument.name)):
            yield f"{argument.name}={value or None}"


def write(finding: Finding, trace: Trace) -> str:
    """Raises KscanError if there is no function to call."""
    entry = trace.witness.calls[0]
    if entry.kind == "kernel":
        raise KscanError("no launch of the kernel was found")
    name = _name(entry)
    (root, module), (is_autograd, defaults) = import_path(Path(entry.path)), _defaults(entry)
    goes_back = any(call.function == "backward" for call in trace.witness.calls)
    control, example = (
        "dict(\n" + "".join(f"        {line},\n" for line in _arguments(run, defaults, is_autograd)) + "    )"
        for run in (trace.control, trace.witness)
    )
    return _SCRIPT.format(
        title=f"{finding.path}:{finding.line}: {finding.message}",
        root=str(root),
        module=module,
        entry=name.partition(".")[0],
        gradient=".requires_grad_()" * goes_back,
        control=control,
        example=example,
        call=f"{name}.apply(*arguments.values())" if is_autograd else f"{name}(**arguments)",
        backward=(_OWN_BACKWARD if is_autograd else _BACKWARD) * goes_back,
    )
