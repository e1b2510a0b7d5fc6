"""Count kernels in plain text, sharing nothing with kscan's parser, so that what it overlooks shows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kscan.source import decode

from .corpus import sources

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
KEYWORD = re.compile(r"\b(?:__global__|__kernel)\b")
TRITON_FUNCTION = re.compile(r"^@triton\.jit.*\ndef (\w+)((?:.*\n(?=[ )\n]))+.*)", re.MULTILINE)
TOKEN = re.compile(r"\w+|#\s*define|[(){};<>]")


class Census(NamedTuple):
    defined: int
    launched: int  # definitions whose name is also used somewhere


def kernel_headers(code: str) -> Iterator[tuple[str, bool]]:
    """The name after each `__global__` or `__kernel`, and whether a body follows."""
    for keyword in KEYWORD.finditer(code):
        name = word = ""
        depth = 0
        for match in TOKEN.finditer(code, keyword.end()):
            token = match[0]
            if token in ("(", "<"):
                name = word if token == "(" and depth == 0 and word != "__attribute__" else name
                depth += 1
            elif token in (")", ">"):
                depth -= 1
            elif token in (";", "}", "{") and depth <= 0:
                yield name, token == "{"
                break
            elif token.startswith("#") or KEYWORD.fullmatch(token):  # a macro for the keyword, or an #else twin
                break
            elif depth == 0:
                word = token


def take_census(folder: Path) -> Census:
    words: Counter[str] = Counter()
    headers: list[tuple[str, bool]] = []
    for file in sources(folder):
        code = COMMENT_OR_STRING.sub(" ", decode(file.read_bytes()))
        words.update(re.findall(r"\w+", code))
        headers += kernel_headers(code)
    words.subtract(name for name, _ in headers)
    defined = [name for name, has_body in headers if name and has_body]
    scripts = "\n".join(decode(file.read_bytes()) for file in sources(folder, (".py",)))
    triton = [match[1] for match in TRITON_FUNCTION.finditer(scripts) if "program_id" in match[2]]
    launched = sum(words[name] > 0 for name in defined) + sum(f"{name}[" in scripts for name in triton)
    return Census(len(defined) + len(triton), launched)
