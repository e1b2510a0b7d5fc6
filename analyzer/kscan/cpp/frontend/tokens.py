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
_ONLY_WORDS = bytes(code if WORD.fullmatch(f"_{chr(code)}") else ord(" ") for code in range(128)).ljust(256)
_CLOSING = {"(": ")", "{": "}", "[": "]"}


def only_words(text: str) -> str:
    """With a space for all but words and numbers. Splitting this is several times faster than a search for words."""
    return text.encode().translate(_ONLY_WORDS).decode()


def after_closing(text: str, opening: int, stop: int) -> int | None:
    """The offset just past the bracket that closes the one at `opening`."""
    bracket = text[opening]
    closing, depth, position = _CLOSING[bracket], 1, opening + 1
    while depth:
        found = text.find(closing, position, stop)
        if found < 0:
            return None
        depth += text.count(bracket, position, found) - 1
        position = found + 1
    return position
