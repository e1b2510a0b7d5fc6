"""Preprocessing tokens, and matching brackets, in masked text."""

from __future__ import annotations

import re

TOKEN = re.compile(
    r"""[A-Za-z_$][\w$]*
      | \.?\d(?:[eEpP][+-]|[\w.'])*
      | "" | \#\# | \.\.\. | <<< | >>> | -> | :: | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=?
      | [^ \t\n]""",
    re.VERBOSE,
)
WORD = re.compile(r"[A-Za-z_$][\w$]*")
_PAIRS = {"(": re.compile(r"[()]"), "{": re.compile(r"[{}]"), "[": re.compile(r"[\[\]]")}


def after_closing(text: str, opening: int, stop: int) -> int | None:
    """The offset just past the bracket that closes the one at `opening`."""
    bracket, depth = text[opening], 0
    for match in _PAIRS[bracket].finditer(text, opening, stop):
        depth += 1 if match[0] == bracket else -1
        if not depth:
            return match.end()
    return None
