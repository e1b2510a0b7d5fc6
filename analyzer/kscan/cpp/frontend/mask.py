"""Blank out comments and string contents, keeping every offset."""

from __future__ import annotations

import re

from kscan.errors import LimitExceeded
from kscan.source import with_line_feeds, without_foreign_signs

# Every alternative ends at the end of the text at the latest, so unclosed ones cost one pass.
_SKIPPED = re.compile(
    r"""//(?:[^\n\\]+|\\\r?\n|\\)*
      | /\*[^*]*.*?(?:\*/|\Z)
      | "(?<=R")([^()\\\s"]{0,16})\(.*?(?:\)\1"|\Z)
      | "(?:[^"\\\n]+|\\\r?.)*"?
      | '(?<![0-9a-fA-F]')(?:[^'\\\n]|\\.[0-9a-fA-F]{0,8})'
    """,
    re.VERBOSE | re.DOTALL,
)
_ASSUMPTION = re.compile(r"(?://|/\*)\s*kscan:\s*assume\s*(\(.*\))")
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_CONTROL = bytes.maketrans(bytes([*range(9), *range(11, 32)]), b" " * 30)
ASSUME = "$assume"


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "/":
        if text[1] == "*" and not text.endswith("*/", 2):
            raise LimitExceeded("a comment is never closed")
        stated = _ASSUMPTION.match(text) if "kscan:" in text else None
        return _assumption(stated[1], len(text)) if stated else " " * len(text)
    if text[0] == "'":
        return "0".ljust(len(text))
    return '""'.ljust(len(text)) if len(text) > 1 else " "


def _assumption(text: str, width: int) -> str:
    depth = 0
    for end, character in enumerate(text, 1):
        depth += (character == "(") - (character == ")")
        if not depth:
            return f"{ASSUME}{text[:end]};".ljust(width)
    return " " * width


def mask(text: str) -> str:
    """Text of the same length, ASCII but for names, with continued lines joined."""
    text = without_foreign_signs(_SKIPPED.sub(_blank, with_line_feeds(text))).encode().translate(_CONTROL).decode()
    return _CONTINUATION.sub(lambda match: " " * len(match[0]), text)
