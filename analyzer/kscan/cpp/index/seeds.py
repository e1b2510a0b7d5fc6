"""The functions of a file that could hold a fault. Most have no size in them, and need no evaluation."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.frontend.tokens import only_words
from kscan.cpp.index.callers import functions_of, has_code
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.models import Models
from kscan.project.root import GPU_SUFFIXES
from kscan.symbolic.locations import Location

_KERNEL_WORDS = frozenset({"<<<", "__global__", "__kernel", "kernel", "blockIdx", "dim3"})
_SIZE_WORDS = ("unsigned", "long", "numel", "stride", "strides", "abs", "absf", "fabs", "fabsf", "min", "max")
# In these, a space is the edge of a word.
_SIZE_SIGNS = (" int", " uint", " size", "index", "Index", "idx", "Idx", "offset", *map(" {} ".format, _SIZE_WORDS))
_DEVICE_SIGNS = ("cuda", " hip", "gpu", "stream", "launch", "params")
_SIZE_MEMBERS = frozenset({"numel", "size", "sizes", "stride", "strides", "byte_strides"})
_MATH = frozenset({"min", "max", "fabs", "fabsf", "abs", "__habs"})
_NARROW = re.compile(r"(?i)u?int(?:32_t)?|unsigned.*|.*(?:index|idx|offset|size)_?(?:t|type)")
_SUMS = ("seeded_sums", "device_sums")
_SMALL_FILE = 20_000


def _worth_parsing(unit: Unit, chunk: Chunk, near_the_device: bool) -> bool:
    text = unit.code[chunk.start : chunk.stop]
    words, models = unit.words(chunk), unit.index.models
    if not words.isdisjoint(_KERNEL_WORDS):
        return True
    if chunk.kind == "invocation" and "<<<" not in text and words.isdisjoint(models.tables.launchers):
        return unit.path.endswith(GPU_SUFFIXES) and chunk.names[0] not in models.stubs
    macros = (unit.macro(word, chunk.start) for word in words & unit.index.macro_names)
    if unit.launches_in(chunk.start, chunk.stop) or any(m and not _KERNEL_WORDS.isdisjoint(m.body) for m in macros):
        return True
    spaced = f" {only_words(text)} "
    if not any(map(spaced.__contains__, _SIZE_SIGNS)):
        return False
    return near_the_device or any(map(spaced.lower().__contains__, _DEVICE_SIGNS))


def _takes_device_sizes(models: Models, callee: tuple[str, ...]) -> bool:
    in_library = len(callee) > 1 and models.is_a("device_libraries", callee[0])
    return in_library or models.meaning(callee) in ("device_memory", "device_copy")


def handles_sizes(unit: Unit, function: ir.Function) -> bool:
    """Whether the body launches, compares extremes, or does the kind of arithmetic that gives an index."""
    tables = unit.index.models.tables
    if unit.index.models.is_a("grid_makers", function.name) or unit.launches_in(function.lo, function.hi):
        return True
    declared = [function.result, *(parameter.type for parameter in function.parameters)]
    narrow = any(
        type_ and isinstance(type_.base, ir.Name) and _NARROW.fullmatch(type_.base.parts[-1]) for type_ in declared
    )
    multiplies = addresses = reads_size = False
    for node in ir.walk(function.body) if function.body else ():
        if type(node) is ir.Name:
            name = node.parts[-1]
            if unit.index.models.counted_call(node.parts) or any(unit.index.models.is_a(kind, name) for kind in _SUMS):
                return True
            addresses = addresses or _takes_device_sizes(unit.index.models, node.parts)
            if (name == "blockIdx" or (name in _MATH and not node.arguments[-1] and len(node.parts) < 3)) and (
                function.kind == "host" or name not in ("min", "max")
            ):
                return True
        elif type(node) is ir.Binary:
            multiplies |= node.op in ("*", "<<")
        elif type(node) is ir.Assign:
            multiplies = True
        elif type(node) is ir.Index or (type(node) is ir.Unary and node.op == "*"):
            addresses = True
        elif type(node) is ir.Member:
            reads_size |= tables.members.get(node.name) in _SIZE_MEMBERS
        elif type(node) is ir.TypeName:
            narrow = narrow or (isinstance(node.base, ir.Name) and _NARROW.fullmatch(node.base.parts[-1]) is not None)
    stores = any(parameter.type.pointers or parameter.type.reference for parameter in function.parameters)
    return (narrow and (multiplies or reads_size or stores)) or (multiplies and (addresses or reads_size))


def is_analysed(site: Location) -> bool:
    """Whether a scan of the whole tree reports on the function around a site."""
    unit, function = site.unit, site.function
    assert isinstance(unit, Unit)
    return isinstance(function, ir.Function) and unit.index.has_gpu_code(unit.path) and handles_sizes(unit, function)


def _host_only(unit: Unit, definition: Definition, functions: list[ir.Function]) -> bool:
    names = (os.path.basename(unit.path), ir.declared_name(definition.node))
    on_host = not unit.path.endswith(GPU_SUFFIXES) and all(function.kind == "host" for function in functions)
    return on_host and any(unit.index.models.is_a("host_only", name) for name in names)


def seeds(unit: Unit, among: Sequence[Chunk]) -> list[Definition]:
    """Every kernel, and the functions and structs that handle sizes."""
    near = not unit.path.endswith((".cpp", ".cc", ".cxx", ".c")) or len(unit.source.text) < _SMALL_FILE
    chunks = [chunk for chunk in among if chunk.kind != "declaration" and _worth_parsing(unit, chunk, near)]
    suspects = []
    for definition in (item for chunk in chunks for item in unit.definitions(chunk) if has_code(item)):
        functions = functions_of(definition.node)
        if _host_only(unit, definition, functions):
            continue
        if any(function.kind == "kernel" or handles_sizes(unit, function) for function in functions):
            suspects.append(definition)
    return suspects
