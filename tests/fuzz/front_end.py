"""The pre-pass, the macro expander and the lowering, as one function to fuzz."""

from contextlib import suppress

from kscan.cpp.frontend.tokens import WORD
from kscan.cpp.frontend.variants import Store
from kscan.cpp.index.callers import functions_of
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.errors import LimitExceeded
from kscan.source import decode


def run_front_end(data):
    """Return the declarations. A stated limit is the only reason for which any input may be refused."""
    text, declarations = decode(data), []
    file = Store().file("input.cl" if "kernel void" in text else "input.cu", text)
    with suppress(LimitExceeded):
        for rocm in ("", "1"):
            declarations += _declarations(file, {"USE_ROCM": rocm})
        declarations = list(dict.fromkeys(declarations))
        for declaration in declarations:
            dump.lines(declaration)
            for function in functions_of(declaration):  # bodies are lowered on demand
                for node in ir.walk(function.body):
                    assert 0 <= node.lo <= len(text) and 0 <= node.hi <= len(text), "a node lies outside the file"
    return declarations


def _declarations(file, defines):
    variant, size = file.variant(defines, defines), len(file.source.text)
    macros, names = variant.preprocessed.macros, set(WORD.findall(file.source.text))
    assert len(variant.preprocessed.text) == size, "the pre-pass moved an offset"

    def find(name, _offset):
        return macros[name][-1] if name in macros else None

    for chunk in variant.chunks:
        assert 0 <= chunk.start < chunk.stop <= size, "a chunk lies outside the file"
        yield from file.declarations(variant.preprocessed, chunk, names, find)
