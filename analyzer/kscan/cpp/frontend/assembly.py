"""Rewrite inline assembly as a call that gets its inputs, and the addresses of its outputs."""

from __future__ import annotations

import re
from functools import partial

from kscan.cpp.frontend.tokens import after_closing, rewrite_calls

ASSEMBLY = "$as"
_HEAD = re.compile(r"\b(?:asm|__asm__|__asm)\s*(?:volatile|__volatile__)?\s*\(")
_COLON_OR_GROUP = re.compile(r'[:(]|""\s*\(')  # a constraint's text has been blanked
_OUTPUTS, _INPUTS = 1, 2


def _call(text: str, start: int, opening: int, end: int) -> str:
    """Blank, if there is no operand."""
    written, section, position, separator = [" "] * (end - start), 0, opening + 1, " "
    while found := _COLON_OR_GROUP.search(text, position, end):
        section += found[0] == ":"
        position = found.end() if found[0] == ":" else after_closing(text, found.end() - 1, end) or end
        if found[0][0] == '"' and section in (_OUTPUTS, _INPUTS):
            prefix = separator + ("&" if section == _OUTPUTS else " ")
            written[found.start() - start : position - start] = prefix + text[found.start() + 2 : position]
            separator = ","
    if separator == ",":
        written[: len(ASSEMBLY)], written[opening - start], written[-1] = ASSEMBLY, "(", ")"
    return "".join(written)


def as_calls(text: str) -> str:
    """Of the same length."""
    return rewrite_calls(text, _HEAD, partial(_call, text))
