"""The front end's macros, over tokens."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence

from kscan.cpp.frontend import macros as frontend
from kscan.cpp.frontend.macros import Macro
from kscan.errors import LimitExceeded
from kscan_validate.source.unit.tokens import Token, directive_parts, masked, tokenize

_HEAD = re.compile(r"\w+(?:\([^)]*\))?")


def parse_macro(directive: Token) -> Macro | None:
    """Its body keeps its strings, which the front end leaves out, since an expansion may be compiled."""
    keyword, rest = directive_parts(directive)
    rest = re.sub(r"\\\r?\n", " ", rest)
    head = _HEAD.match(rest) if keyword == "define" else None
    if not head or not (macro := frontend.parse_macro(head[0])):
        return None
    return dataclasses.replace(macro, body=tuple(token.text for token in _code(rest[head.end() :])))


def body_of(macro: Macro) -> list[Token]:
    return _code(" ".join(macro.body))


def expand(tokens: Sequence[Token], macros: Mapping[str, Macro]) -> list[Token]:
    """The strings among `tokens` come out empty."""
    text = " ".join(map(masked, tokens))
    try:
        expansion = frontend.expand(
            text, 0, len(text), macros.keys(), lambda name, _: macros.get(name), lambda *_: "", in_full=True
        )
    except LimitExceeded:
        return list(tokens)
    return _code(expansion.text())


def _code(text: str) -> list[Token]:
    """A `#` at its start is no directive."""
    return tokenize(f"; {text}")[1:]
