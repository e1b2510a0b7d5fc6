"""What the project index knows of one file without parsing it."""

from __future__ import annotations

import hashlib
import re
from typing import Literal

from msgspec import Struct

from kscan.project.root import PYTHON_SUFFIX
from kscan.source import decode, without_foreign_signs

_DIRECTIVE = re.compile(rb"#[ \t]*(?:include[ \t]*[<\"]([^>\"\n]+)|define[ \t]+([\w\x80-\xff]+))")
_WORD_CHARACTERS = bytes(c if c >= 128 or chr(c).isalnum() or c == ord("_") else ord(" ") for c in range(256))
NO_STAMP = (0, 0, 0)
_LAST_DIGIT = ord("9")
_BINARY = "it holds NUL bytes: it is binary, or text in UTF-16"
_TRITON_KERNEL = re.compile(rb"jit\b|\.program_id\(")
_TRITON_LAUNCH = re.compile(rb"\[[^\n\[\]]*grid[^\n]*\]\(|[),]\s*\]\(|\[\([^\n]*\)\]\(")
_OTHER_KERNEL = re.compile(rb"cuda\.jit\b|\b(?:Raw(?:Kernel|Module)|SourceModule|load_inline|_compile_kernel)\(")
# What a Python file may hold, going by its text: Triton kernels, launches of them, or kernels of another kind.
Holding = Literal["kernels", "launches", "others"]


class Digest(Struct, gc=False, array_like=True):
    stamp: tuple[int, int, int]  # size, and times of last write and last change
    checksum: str
    includes: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    words: bytes = b" "  # each once, between spaces; `<<<` is one, and a number is not
    problem: str = ""  # why the file cannot be analysed
    declares: dict[str, bytes] = {}  # like `words`, for each target that the file has been outlined for
    word_filter: bytes = b""  # once `Words` has needed it
    holds: tuple[Holding, ...] = ()  # Python's, which has none of C++'s fields


def checksum(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def words_of(data: bytes) -> list[bytes]:
    return [word for word in set(data.translate(_WORD_CHARACTERS).split()) if word[0] > _LAST_DIGIT]


def holds_word(data: bytes, word: bytes) -> bool:
    return word in data and re.search(rb"%b\b(?<!\w%b)" % (word, word), data) is not None


def _python_digest(data: bytes, stamp: tuple[int, int, int]) -> Digest:
    """Most of a tree's Python has nothing to do with kernels, so this only looks for a few marks."""
    if b"\0" in data:
        return Digest(stamp, checksum(data), problem=_BINARY)
    holds: list[Holding] = []
    if (b"triton" in data or b"tl.program_id" in data) and _TRITON_KERNEL.search(data):
        holds.append("kernels")
    if b"](" in data and (b"triton" in data or _TRITON_LAUNCH.search(data)):
        holds.append("launches")
    if any(
        mark in data for mark in (b"numba", b"cupy", b"pycuda", b"load_inline", b"_compile_kernel")
    ) and _OTHER_KERNEL.search(data):
        holds.append("others")
    return Digest(stamp, checksum(data), holds=tuple(holds))


def digest_of(path: str, data: bytes, stamp: tuple[int, int, int]) -> Digest:
    return (_python_digest if path.endswith(PYTHON_SUFFIX) else digest)(data, stamp)


def digest(data: bytes, stamp: tuple[int, int, int] = NO_STAMP) -> Digest:
    if b"\0" in data:
        return Digest(stamp, checksum(data), problem=_BINARY)
    directives = _DIRECTIVE.findall(data)
    code = data if data.isascii() else without_foreign_signs(decode(data)).encode()
    return Digest(
        stamp,
        checksum(data),
        tuple(path.decode(errors="replace").replace("\\", "/") for path, _ in directives if path),
        tuple(dict.fromkeys(name.decode(errors="replace") for _, name in directives if name)),
        b" "
        + b" ".join(words_of(code))
        + (b" <<< " if any(map(data.__contains__, (b"<<<", b"<< <", b"< < <"))) else b" "),
    )
