"""Keep source text and file names from acting on whatever shows them."""

from __future__ import annotations

import re

# Control characters, line separators, overrides of the writing direction, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line with no control characters. Its length is unchanged, so columns still hold."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    """Prose that may quote an expression or a tool's output of several lines."""
    return printable(re.sub(r"[ \t]*[\r\n]\s*", " ", text.strip()))
