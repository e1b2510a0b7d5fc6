"""Preprocessing tokens, and matching brackets, in masked text."""

from __future__ import annotations

import re
from collections.abc import Callable

TOKEN = re.compile(
    r"""(?:[^\W\d]|\$)[\w$]*
      | \.?\d(?:[eEpP][+-]|[\w.'])*
      | "" | \#\# | \.\.\. | <<< | >>> | -> | :: | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=?
      | [^ \t\n]""",
    re.VERBOSE,
)
WORD = re.compile(r"(?:[^\W\d]|\$)[\w$]*")
_ONLY_WORDS = bytes(code if code >= 128 or WORD.fullmatch(f"_{chr(code)}") else ord(" ") for code in range(256))
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_STAND_IN = "Z"  # no keyword has one
_CLOSING = {"(": ")", "{": "}", "[": "]"}


def only_words(text: str) -> str:
    """With a space for all but words and numbers. Splitting this is several times faster than a search for words."""
    return text.encode().translate(_ONLY_WORDS).decode()


def as_bytes(text: str) -> bytes:
    """A byte for each character, so that offsets hold. A letter stands in for each one that is not ASCII."""
    return (text if text.isascii() else _NOT_ASCII.sub(_STAND_IN, text)).encode()


def as_text(edited: bytearray, original: str) -> str:
    """The reverse of `as_bytes`, after edits that keep the length."""
    text = edited.decode()
    if original.isascii():
        return text
    return "".join(was if now == _STAND_IN else now for now, was in zip(text, original, strict=True))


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


def rewrite_calls(text: str, head: re.Pattern[str], rewrite: Callable[[int, int, int], str]) -> str:
    """`head` ends at a call's opening bracket. `rewrite` gets where each outermost call starts, opens and ends."""
    pieces, copied = [], 0
    for match in head.finditer(text):
        if match.start() >= copied:
            end = after_closing(text, match.end() - 1, len(text))
            if end is None:
                break
            pieces += [text[copied : match.start()], rewrite(match.start(), match.end() - 1, end)]
            copied = end
    return "".join([*pieces, text[copied:]])
