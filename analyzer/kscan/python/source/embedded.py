"""Kernels that are not Triton's: CUDA in a string, which the C++ front end can read, and those that nothing can."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from kscan.python.source.module import Function, Module, dotted

# Each with the position and the name of its argument that holds CUDA.
_COMPILERS = {
    "load_inline": (2, "cuda_sources"),
    "RawKernel": (0, "code"),
    "RawModule": (0, "code"),
    "SourceModule": (0, "source"),
    "_compile_kernel": (0, "kernel_source"),
}
_LITERAL = re.compile(
    r"""(?P<prefix>[rRuU]?)(?P<quote>\"\"\"|'''|"|')(?P<body>(?:\\.|[^\\])*?)(?P=quote)|#[^\n]*""", re.DOTALL
)
# Each is as long as what it replaces, and means the same to C++.
_ESCAPES = {"\\\\": " \\", '\\"': ' "', "\\'": " '", "\\n": "  ", "\\t": "  "}
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_NOT_A_LINE_END = re.compile(r"[^\r\n]")
_DEEPEST = 8


class Embedded:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._literals: set[ast.Constant] = set()
        self.unreadable: list[tuple[str, int, int, str]] = []  # the name, span and reason of each
        for call in (node for statement in module.body for node in ast.walk(statement) if isinstance(node, ast.Call)):
            self._add(call)
        for function in module.functions:
            if "numba" in module.bare and any(dotted(each).endswith("cuda.jit") for each in function.decorators):
                self.unreadable.append((function.name, function.lo, function.hi, "kscan does not read Numba kernels"))

    def _add(self, call: ast.Call) -> None:
        name = dotted(call).rpartition(".")[2]
        if name not in _COMPILERS:
            return
        position, keyword = _COMPILERS[name]
        given = [*call.args[position : position + 1], *(each.value for each in call.keywords if each.arg == keyword)]
        span = self._module.node(call)
        parts = [part for node in given for part in self._parts(node, self._module.function_at(span.lo), _DEEPEST)]
        if None in parts:
            self.unreadable.append((name, span.lo, span.hi, "its source is built at run time, or in another file"))
        else:
            self._literals.update(filter(None, parts))

    def _parts(self, node: ast.expr, within: Function | None, depth: int) -> Iterator[ast.Constant | None]:
        """The literals that make up a source. None stands for anything else."""
        match node:
            case ast.Constant():
                yield from [node] * isinstance(node.value, str)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                yield from (inner for part in parts for inner in self._parts(part, within, depth))
            case ast.BinOp(op=ast.Add()):
                yield from (inner for part in (node.left, node.right) for inner in self._parts(part, within, depth))
            case ast.Call(args=[text]) if dotted(node).endswith("dedent"):
                yield from self._parts(text, within, depth)
            case ast.Name(id=name) if depth:
                is_local = within and (name in within.bindings or any(p.arg == name for p in within.named_parameters))
                match (within if within and is_local else self._module).bindings.get(name):
                    case [ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value)]:
                        yield from self._parts(value, within, depth - 1)
                    case _:
                        yield None
            case _:
                yield None

    def cuda(self) -> str:
        """The file with all but its CUDA blanked, so that positions hold. Empty if it has none."""
        text, pieces, done = self._module.source.text, [], 0
        for span in sorted(map(self._module.node, self._literals), key=lambda span: span.lo):
            for literal in _LITERAL.finditer(text, span.lo, span.hi):
                if body := literal["body"]:
                    is_raw = literal["prefix"] in ("r", "R")
                    pieces.append(_NOT_A_LINE_END.sub(" ", text[done : literal.start("body")]))
                    pieces.append(body if is_raw else _ESCAPE.sub(lambda m: _ESCAPES.get(m[0], m[0]), body))
                    done = literal.end("body")
        return "".join(pieces) + _NOT_A_LINE_END.sub(" ", text[done:]) if pieces else ""
