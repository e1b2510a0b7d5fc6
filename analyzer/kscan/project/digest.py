"""What the project index knows of one file without parsing it."""

from __future__ import annotations

import hashlib
import re

from msgspec import Struct

from kscan.source import decode, without_foreign_signs

_DIRECTIVE = re.compile(rb"#[ \t]*(?:include[ \t]*[<\"]([^>\"\n]+)|define[ \t]+([\w\x80-\xff]+))")
_WORD_CHARACTERS = bytes(c if c >= 128 or chr(c).isalnum() or c == ord("_") else ord(" ") for c in range(256))
_LAST_DIGIT = ord("9")


class Digest(Struct, gc=False, array_like=True):
    stamp: tuple[int, int, int]  # size, and times of last write and last change
    checksum: str
    includes: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    words: bytes = b" "  # each once, between spaces; `<<<` is one, and a number is not
    problem: str = ""  # why the file cannot be analysed
    declares: dict[str, bytes] = {}  # like `words`, for each target that the file has been outlined for
    word_filter: bytes = b""  # once `Words` has needed it


def checksum(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def digest(data: bytes, stamp: tuple[int, int, int]) -> Digest:
    if b"\0" in data:
        return Digest(stamp, checksum(data), problem="it holds NUL bytes: it is binary, or text in UTF-16")
    directives = _DIRECTIVE.findall(data)
    code = data if data.isascii() else without_foreign_signs(decode(data)).encode()
    words = [word for word in set(code.translate(_WORD_CHARACTERS).split()) if word[0] > _LAST_DIGIT]
    return Digest(
        stamp,
        checksum(data),
        tuple(path.decode(errors="replace").replace("\\", "/") for path, _ in directives if path),
        tuple(dict.fromkeys(name.decode(errors="replace") for _, name in directives if name)),
        b" " + b" ".join(words) + (b" <<< " if b"<<<" in data else b" "),
    )
