"""Just enough macro expansion to learn which names a use of a macro defines or needs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kscan_validate.source.unit.tokens import Token, closing, directive_parts, split, tokenize

_MAX_DEPTH = 24
_MAX_TOKENS = 100_000


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None
    body: tuple[Token, ...]


def parse_macro(directive: Token) -> Macro | None:
    keyword, rest = directive_parts(directive)
    match = re.match(r"(\w+)(?:\(([^)]*)\))?", rest) if keyword == "define" else None
    if not match:
        return None
    parameters = None
    if match[2] is not None:
        parameters = tuple(name.replace("...", "__VA_ARGS__") for name in re.findall(r"\w+|\.\.\.", match[2]))
    # On one line, so that a `#` or `##` at the start of a continued line is not taken for a directive.
    body = "; " + re.sub(r"\\\r?\n", " ", rest[match.end() :])
    return Macro(match[1], parameters, tuple(tokenize(body)[1:]))


def expand(tokens: Sequence[Token], macros: Mapping[str, Macro], active: frozenset[str] = frozenset()) -> list[Token]:
    result: list[Token] = []
    index = 0
    while index < len(tokens) and len(result) < _MAX_TOKENS:
        token = tokens[index]
        index += 1
        macro = macros.get(token.text) if token.text not in active and len(active) < _MAX_DEPTH else None
        if macro is None:
            result.append(token)
        elif macro.parameters is None:
            result.extend(expand(substitute(macro, []), macros, active | {macro.name}))
        elif index < len(tokens) and tokens[index].text == "(":
            end = closing(tokens, index)
            arguments = split(tokens[index + 1 : end], angles=False)
            result.extend(expand(substitute(macro, arguments), macros, active | {macro.name}))
            index = end + 1
        else:
            result.append(token)
    return result


def substitute(macro: Macro, arguments: Sequence[Sequence[Token]]) -> list[Token]:
    """The macro's body with these arguments in place, and its tokens pasted."""
    parameters = macro.parameters or ()
    values = {name: list(argument) for name, argument in zip(parameters, arguments, strict=False)}
    if "__VA_ARGS__" in parameters:
        rest = values.setdefault("__VA_ARGS__", [])
        for argument in arguments[len(parameters) :]:
            rest += [Token("symbol", ",", -1, -2), *argument]
    result: list[Token] = []
    previous = ""
    for token in macro.body:
        pieces = [] if token.text in ("#", "##") else values.get(token.text, [token])
        if previous == "#":
            pieces = [Token("string", '""', -1, -2)]
        elif previous == "##" and pieces and result and result[-1].kind == "name":
            result[-1] = result[-1]._replace(text=result[-1].text + pieces[0].text)
            pieces = pieces[1:]
        result.extend(piece._replace(start=-1, end=-2) for piece in pieces)
        previous = token.text
    return result
