"""The parameters of a function, as the user wrote them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kscan_validate.source.unit.outline import Declaration
from kscan_validate.source.unit.tokens import Token, closing, closing_angle, outermost, spell, split

_KEYWORD = re.compile(r"const|volatile|_*restrict_*|int|long|short|char|(un)?signed|float|double|bool|void|auto")


@dataclass(frozen=True)
class Parameter:
    name: str
    declaration: str  # its type and name
    default: str = ""
    directives: tuple[str, ...] = ()  # the `#if`, `#else` and `#endif` lines just before it
    start: int = 0
    end: int = 0

    @property
    def is_type(self) -> bool:
        return self.declaration.startswith(("typename ", "class ", "typename.")) and "::" not in self.declaration

    @property
    def is_pack(self) -> bool:
        return "..." in self.declaration


@dataclass(frozen=True)
class Signature:
    scope: tuple[str, ...]
    template: tuple[Parameter, ...]
    parameters: tuple[Parameter, ...]
    closing_directives: tuple[str, ...]


def signature(function: Declaration, directives: Sequence[Token]) -> Signature:
    tokens = function.tokens
    template: list[Parameter] = []
    header = next((i for i, token in enumerate(tokens[: function.parameters]) if token.text == "template"), None)
    if header is not None and (end := closing_angle(tokens, header + 1)):
        template = [_parameter(part, f"template{i}") for i, part in enumerate(split(tokens[header + 2 : end]))]

    opener, closer = tokens[function.parameters], tokens[closing(tokens, function.parameters)]
    inside = [token for token in tokens if opener.end <= token.start < closer.start]
    waiting = [token for token in directives if opener.end <= token.start < closer.start]
    parameters = []
    for index, part in enumerate(piece for whole in split(inside) for piece in _alternatives(whole, waiting)):
        before = tuple(token.text.strip() for token in waiting if token.start < part[0].start)
        del waiting[: len(before)]
        if spell(part) != "void":
            parameters.append(_parameter(part, f"argument{index}", before))
    closing_directives = tuple(token.text.strip() for token in waiting)
    return Signature(function.scope, tuple(template), tuple(parameters), closing_directives)


def _alternatives(tokens: list[Token], directives: Sequence[Token]) -> list[list[Token]]:
    """The last parameter of one `#if` branch has no comma between it and the first of the next."""
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if parts[-1] and any(parts[-1][-1].end <= directive.start < token.start for directive in directives):
            parts.append([])
        parts[-1].append(token)
    return [part for part in parts if part]


def _parameter(tokens: Sequence[Token], unnamed: str, directives: tuple[str, ...] = ()) -> Parameter:
    declared, *default = split(tokens, "=") or [[]]
    declared = [token for token in declared if token.text != "__grid_constant__"]
    top = [declared[first] for first, _ in outermost(declared) if declared[first].text != "["]
    if len(top) > 2 and top[-2].text == "__attribute__":
        top = top[:-2]
    name = unnamed
    if len(top) > 1 and top[-1].kind == "name" and not _KEYWORD.fullmatch(top[-1].text) and top[-2].text != "::":
        name = unnamed if [token.text for token in top[:-1]] == ["const"] else top[-1].text
    start, end = (tokens[0].start, tokens[-1].end) if tokens else (0, 0)
    return Parameter(name, spell(declared), spell(default[0]) if default else "", directives, start, end)
