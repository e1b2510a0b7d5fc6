"""The functions of a file that could hold a fault. Most have no size in them, and need no evaluation."""

from __future__ import annotations

import re

from kscan.frontend.outline import Chunk
from kscan.project.callers import has_code
from kscan.project.root import GPU_SUFFIXES
from kscan.project.units import Definition, Unit

_KERNEL_WORDS = frozenset({"__global__", "__kernel", "kernel", "blockIdx", "dim3"})
_SIZE_WORDS = re.compile(r"\b(?:u?int\w*|unsigned|long|size\w*|numel|strides?|\w*(?:[iI]ndex|[iI]dx|offset)\w*|f?absf?)\b")
_OPERATES = re.compile(r"[\w)\]] ?\* ?[\w(]|\w\[|[^=!<>]=[^=]|return|\bm(?:in|ax)\b")
_DEVICE_SIGN = re.compile(r"(?i)cuda|\bhip|gpu|device|stream|kernel|launch|data_ptr|params|\bcu[a-z]+[A-Z]")


def _launches(unit: Unit, name: str, offset: int) -> bool:
    macro = unit.macro(name, offset)
    return macro is not None and ("<<<" in macro.body or not _KERNEL_WORDS.isdisjoint(macro.body))


def _may_hold_a_fault(unit: Unit, chunk: Chunk, near_the_device: bool) -> bool:
    text = unit.preprocessed.text[chunk.start : chunk.stop]
    words, models = unit.words(chunk), unit.index.models
    if "<<<" in text or "<<<" in words or not words.isdisjoint(_KERNEL_WORDS) or not words.isdisjoint(models.tables.launchers):
        return True
    if chunk.kind == "invocation":
        return unit.path.endswith(GPU_SUFFIXES) and chunk.names[0] not in models.stubs
    if any(_launches(unit, word, chunk.start) for word in words & unit.index.macro_names):
        return True
    return bool(_SIZE_WORDS.search(text) and _OPERATES.search(text) and (near_the_device or _DEVICE_SIGN.search(text)))


def seeds(unit: Unit) -> list[Definition]:
    near = not unit.path.endswith((".cpp", ".cc", ".cxx", ".c")) or len(unit.source.text) < 20_000
    chunks = [chunk for chunk in unit.chunks if chunk.kind != "declaration" and _may_hold_a_fault(unit, chunk, near)]
    return [item for chunk in chunks for item in unit.definitions(chunk) if has_code(item)]
