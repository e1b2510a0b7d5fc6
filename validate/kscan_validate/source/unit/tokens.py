"""C++ tokens with their offsets, and the brackets among them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<skip>//(?:\\\r?\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\\r?\n)
    | (?P<directive>^[ \t]*\#(?:\\\r?\n|/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|[^\n])*)
    | (?P<string>(?:u8|[uUL])?R"(?P<mark>[^(\s"]{0,16})\(.*?\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | (?P<number>\.?\d(?:[eEpP][+-]|'?[\w.])*)
    | (?P<name>[^\W\d]\w*)
    | (?P<symbol><<<|>>>|<<=|>>=|\.\.\.|::|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^=!<>]=|\S)
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")


class Token(NamedTuple):
    kind: str  # directive, string, number, name or symbol
    text: str
    start: int
    end: int


def tokenize(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """Comments are left out, and a directive is one token."""
    return [
        Token(match.lastgroup or "", match.group(), *match.span())
        for match in _TOKEN.finditer(text, start, len(text) if end is None else end)
        if match.lastgroup != "skip"
    ]


def masked(token: Token) -> str:
    """As the front end takes it."""
    return '""' if token.kind == "string" else token.text


def directive_parts(token: Token) -> tuple[str, str]:
    """For example ("if", "A > 1")."""
    match = re.match(r"\s*#\s*(\w*)(.*)", token.text, re.DOTALL)
    assert match
    return match[1], match[2].strip()


def closing(tokens: Sequence[Token], opener: int) -> int:
    """The index of the matching bracket, or of the last token if there is none."""
    depth = 0
    for index in range(opener, len(tokens)):
        text = tokens[index].text
        if text in OPENERS:
            depth += 1
        elif text in CLOSERS:
            depth -= 1
            if depth == 0:
                return index
    return len(tokens) - 1


def closing_angle(tokens: Sequence[Token], opener: int) -> int | None:
    """The index of the `>` that ends a template list, or None if this `<` is a comparison."""
    depth, index = 0, opener
    while index < len(tokens):
        text = tokens[index].text
        if text in OPENERS:
            index = closing(tokens, index)
        elif text == "<" and (index == opener or tokens[index - 1].kind == "name"):
            depth += 1
        elif text in (">", ">>", ">>>"):
            depth -= len(text)
            if depth <= 0:
                return index
        elif text == ";" or text in CLOSERS:
            return None
        index += 1
    return None


def outermost(tokens: Sequence[Token], *, angles: bool = True) -> Iterator[tuple[int, int]]:
    """The first and last index of each single token or bracketed group."""
    index = 0
    while index < len(tokens):
        last = index
        if tokens[index].text in OPENERS:
            last = closing(tokens, index)
        elif angles and tokens[index].text == "<" and index and _may_be_template(tokens[index - 1]):
            last = closing_angle(tokens, index) or index
        yield index, last
        index = last + 1


def _may_be_template(token: Token) -> bool:
    return token.kind == "name" and token.text != "operator"


def split(tokens: Sequence[Token], separator: str = ",", *, angles: bool = True) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for first, last in outermost(tokens, angles=angles):
        if tokens[first].text == separator:
            parts.append([])
        else:
            parts[-1].extend(tokens[first : last + 1])
    return parts if tokens else []


def spell(tokens: Iterable[Token]) -> str:
    """The tokens on one line, spaced where the source was."""
    pieces: list[str] = []
    end = None
    for token in tokens:
        pieces.append(token.text if end in (None, token.start) else f" {token.text}")
        end = token.end
    return "".join(pieces)


def names_in(tokens: Iterable[Token]) -> set[str]:
    """The names that may refer to a top-level declaration, which a member after `.` or `->` does not."""
    names = set()
    previous = ""
    for token in tokens:
        if token.kind == "name" and previous not in (".", "->"):
            names.add(token.text)
        elif token.kind == "directive":
            names.update(re.findall(r"[^\W\d]\w*", token.text))
        previous = token.text
    return names
