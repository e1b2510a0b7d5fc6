"""Respell preprocessed OpenCL C as CUDA. The built-in functions and types come from kscan_opencl.h."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kscan_validate.source.unit.cut import Splice, apply
from kscan_validate.source.unit.outline import outline
from kscan_validate.source.unit.tokens import Token, closing, tokenize

_VECTOR = re.compile(r"(u?(?:char|short|int|long)|float|double|half)(2|3|4|8|16)")
_OPENCL_ATTRIBUTE = re.compile(r"reqd_\w+|opencl_\w+|work_group_size_hint|vec_type_hint|amdgpu_\w+|overloadable")
_RESPELLED = {
    "kernel": "__global__",
    "global": "",
    "private": "",
    "constant": "",
    "read_only": "",
    "write_only": "",
    "restrict": "__restrict__",
}


def to_cuda(text: str) -> str:
    tokens = tokenize(text)
    splices = list(_respellings(tokens))
    for declaration in outline(tokens, {}):
        if "kscan_call" in declaration.names or declaration.head_has("kernel", "__kernel"):
            continue
        if declaration.kind in ("function", "prototype", "variable"):
            splices.append(Splice(declaration.start, declaration.start, "__device__ "))
    return apply(text, splices)


def _respellings(tokens: Sequence[Token]) -> Iterator[Splice]:
    for index, token in enumerate(tokens):
        word = token.text.removeprefix("__")
        if token.kind == "directive" and "OPENCL" in token.text:
            yield Splice(token.start, token.end, "")
        elif token.kind != "name":
            continue
        elif word in _RESPELLED:
            yield Splice(token.start, token.end, _RESPELLED[word])
        elif word == "local":
            yield Splice(token.start, token.end, "" if _declares_pointer(tokens, index) else "__shared__")
        elif word == "attribute__" and _OPENCL_ATTRIBUTE.fullmatch(tokens[min(index + 3, len(tokens) - 1)].text):
            yield from (Splice(part.start, part.end, "") for part in tokens[index : closing(tokens, index + 1) + 1])
        elif vector := _VECTOR.fullmatch(token.text):
            name = f"kscan_cl::Vector<{vector[1]}, {vector[2]}>"
            is_literal = [part.text for part in tokens[index - 1 : index + 3]] == ["(", token.text, ")", "("]
            first, last = (tokens[index - 1], tokens[index + 1]) if is_literal else (token, token)
            yield Splice(first.start, last.end, name)


def _declares_pointer(tokens: Sequence[Token], qualifier: int) -> bool:
    """A pointer to local memory, or a parameter, as opposed to the memory itself."""
    ending = next((token.text for token in tokens[qualifier:] if token.text in ("*", "[", ";", "=", ")")), "")
    return ending in ("*", ")") or tokens[qualifier - 1].text in ("(", ",")
