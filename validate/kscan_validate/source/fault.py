"""Find a finding's expression among the source's tokens, and tell what shape it has."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from kscan.findings import Edit, Finding, Related
from kscan_validate.source.unit.cut import Cut, Splice
from kscan_validate.source.unit.macros import expand
from kscan_validate.source.unit.tokens import Token, closing, outermost, spell, split, tokenize

Shape = Literal["arithmetic", "update", "step", "conversion"]
UPDATES = {"+=": "+", "-=": "-", "*=": "*", "<<=": "<", "++": "+", "--": "-"}

_LEVELS = (("<<", ">>"), ("+", "-"), ("*", "/", "%"))
_LOOSER = frozenset(("?", ",", "=", "||", "&&", "|", "^", "&", "==", "!=", "<=", ">=", "<", ">", ";", "{"))
_TYPE_WORDS = frozenset(("int", "unsigned", "long", "short", "signed", "const", "uint", "float", "double"))
_HOLDS_ON_RIGHT = ("(", "[", ".", "->", "::")
_HOLDS_ON_LEFT = (")", "[", "]", ".", "->", ",", ";")
_MAX_EXPANSIONS = 4


@dataclass(frozen=True)
class Fault:
    """`tokens[first:last]` is the expression. In a macro, `tokens` is the expansion of the use at `replaces`."""

    path: Path
    shape: Shape
    tokens: Sequence[Token]
    first: int
    last: int
    replaces: tuple[int, int] | None = None

    @property
    def expression(self) -> Sequence[Token]:
        return self.tokens[self.first : self.last]

    def splices(self, changes: Sequence[tuple[int, int, str]], text: str) -> list[Splice]:
        """Turn replacements of runs of `tokens` into changes to the file that keep its line numbers."""
        if self.replaces:
            words = [token.text for token in self.tokens]
            for first, last, replacement in sorted(changes, reverse=True):
                words[first:last] = [replacement]
            ranges = [(*self.replaces, " ".join(words))]
        else:
            ranges = [(self.tokens[first].start, self.tokens[last - 1].end, new) for first, last, new in changes]
        return [Splice(start, end, new + "\n" * text.count("\n", start, end)) for start, end, new in ranges]


def span_of(cut: Cut, place: Finding | Related | Edit) -> tuple[Path, int, int] | None:
    path = Path(os.path.realpath(place.path))
    if path not in cut.files or place.end_line > cut.files[path].source.text.count("\n") + 1:
        return None
    source = cut.files[path].source
    return path, source.offset(place.line, place.column), source.offset(place.end_line, place.end_column)


def locate(cut: Cut, finding: Finding) -> Fault | None:
    """None if the code was cut away, or if the finding is not at an expression."""
    argument = next((related for related in finding.related if related.role == "argument"), None)
    span = span_of(cut, argument if argument and finding.rule == "size-narrowing" else finding)
    declaration = span and cut.kept_at(span[0], span[1])
    if not span or not declaration:
        return None
    path, start, end = span
    tokens = declaration.tokens
    inside = [index for index, token in enumerate(tokens) if start <= token.start < end]
    if not inside or (
        declaration.kind == "function"
        and inside[0] < declaration.body
        and not _initialises(declaration.tokens, inside[0])
    ):
        return None
    if any(start <= token.start < end for token in cut.files[path].directives):
        return None
    first, last = inside[0], inside[-1] + 1

    macros = cut.tree.macros(cut.units[0]) | cut.tree.macros(path)
    use = list(tokens[first:last])
    if len(use) == 1 and last < len(tokens) and tokens[last].text == "(":
        use = list(tokens[first : closing(tokens, last) + 1])
    expansion = use
    for _ in range(_MAX_EXPANSIONS):
        macro = macros.get(expansion[0].text) if expansion else None
        if not macro or len(expansion) != (1 if macro.parameters is None else closing(expansion, 1) + 1):
            break
        if any(token.kind == "string" for token in expansion):
            break
        expansion = tokenize(_respaced(expand(expansion, {macro.name: macro})))
    if expansion is not use and expansion:
        return _shaped(finding, path, expansion, 0, len(expansion), (use[0].start, use[-1].end))
    return _shaped(finding, path, tokens, first, last, None)


def whole_of(fault: Fault) -> Fault:
    """The index or the assigned value that it is part of, since the part may fit where that does not."""
    tokens = fault.tokens
    first, last, depth = fault.first, fault.last, 0
    while first and (depth or tokens[first - 1].text not in (*_LOOSER, "(", "[", "}")):
        first -= 1
        depth += (tokens[first].text in (")", "]")) - (tokens[first].text in ("(", "["))
    while last < len(tokens) and tokens[last].text not in (*_LOOSER, ")", "]", "}"):
        last = (closing(tokens, last) if tokens[last].text in ("(", "[") else last) + 1
    ends = tuple(tokens[at].text for at in (first - 1, last) if 0 <= at < len(tokens))
    is_whole = fault.shape == "arithmetic" and ends in (("=", ";"), ("=", ","), ("[", "]"))
    return replace(fault, first=first, last=last) if is_whole and _top_operator(tokens[first:last]) else fault


def _respaced(tokens: Sequence[Token]) -> str:
    """As a person would write it, since the text goes into the evidence."""
    pairs = zip(["(", *(token.text for token in tokens)], (token.text for token in tokens), strict=False)
    return "".join(
        text if before in _HOLDS_ON_RIGHT or text in _HOLDS_ON_LEFT else f" {text}" for before, text in pairs
    )


def _initialises(tokens: Sequence[Token], index: int) -> bool:
    """Whether this is in a constructor's list of initialisers."""
    return any(tokens[first].text == ":" for first, _ in outermost(tokens[:index]))


def _shaped(
    finding: Finding, path: Path, tokens: Sequence[Token], first: int, last: int, replaces: tuple[int, int] | None
) -> Fault | None:
    def fault(shape: Shape, first: int, last: int) -> Fault | None:
        return Fault(path, shape, tokens, first, last, replaces) if first < last else None

    is_loop = finding.rule == "loop-overflow"
    top = {tokens[first + at].text: first + at for at, _ in reversed(list(outermost(tokens[first:last])))}
    if top.keys() & UPDATES.keys() and ";" not in top:
        return fault("step" if is_loop else "update", first, last)
    is_arithmetic = _top_operator(_unbracketed(tokens[first:last])) is not None
    if is_loop and not is_arithmetic and (step := _loop_step(tokens, first) or _later_step(tokens, first, last)):
        return fault("step", *step)
    if "=" in top or (last < len(tokens) and tokens[last].text == "="):
        first = top.get("=", last) + 1
        ends = (first + at for at, _ in outermost(tokens[first:]) if tokens[first + at].text in (",", ";", ")"))
        last = next(ends, len(tokens))
    elif top.keys() & {";", "{", "for"}:
        return None
    if finding.rule == "size-narrowing":
        return fault("conversion", *_operand_of_cast(tokens, first, last))
    return fault("arithmetic" if _top_operator(_unbracketed(tokens[first:last])) else "conversion", first, last)


def _loop_step(tokens: Sequence[Token], inside: int) -> tuple[int, int] | None:
    """The first update in the last clause of the `for` that holds this token."""
    for keyword in range(inside, -1, -1):
        if tokens[keyword].text == "for" and (end := closing(tokens, keyword + 1)) >= inside:
            clauses = split(tokens[keyword + 2 : end], ";", angles=False)
            for part in split(clauses[-1], angles=False) if len(clauses) == 3 else []:
                if any(token.text in UPDATES for token in part):
                    return tokens.index(part[0]), tokens.index(part[-1]) + 1
    return None


def _later_step(tokens: Sequence[Token], first: int, last: int) -> tuple[int, int] | None:
    """The next statement that updates a variable of this condition, as in a `while`."""
    names = {token.text for token in tokens[first:last] if token.kind == "name"}
    for start in range(last, len(tokens) - 2):
        pair = {tokens[start].text, tokens[start + 1].text}
        if tokens[start - 1].text in (";", "{", "}", ")") and pair & names and pair & UPDATES.keys():
            return start, start + len(split(tokens[start:], ";", angles=False)[0])
    return None


def _operand_of_cast(tokens: Sequence[Token], first: int, last: int) -> tuple[int, int]:
    groups = list(outermost(tokens[first:last]))
    if _top_operator(tokens[first:last]) is None and len(groups) > 1:
        opener = first + groups[-1][0]
        if (tokens[first].text == "static_cast" or _is_type(tokens[first:opener])) and tokens[opener].text == "(":
            return opener + 1, last - 1
        if tokens[first].text == "(" and tokens[first + groups[1][0]].text not in (".", "->", "["):
            return first + groups[1][0], last
    return first, last


def _is_type(tokens: Sequence[Token]) -> bool:
    return bool(tokens) and all(token.text in _TYPE_WORDS or token.text.endswith("_t") for token in tokens)


def _unbracketed(tokens: Sequence[Token]) -> Sequence[Token]:
    while len(tokens) > 2 and tokens[0].text == "(" and closing(tokens, 0) == len(tokens) - 1:
        tokens = tokens[1:-1]
    return tokens


def _top_operator(tokens: Sequence[Token]) -> int | None:
    """The index of the arithmetic operator that is applied last."""
    binary = []
    follows_value = False
    for first, last in outermost(tokens):
        text = tokens[first].text
        if text in _LOOSER and last == first and follows_value:
            return None
        if follows_value and last == first:
            binary.append(first)
        is_cast = text == "(" and not follows_value and _is_type(tokens[first + 1 : last])
        follows_value = (last > first and not is_cast) or tokens[first].kind != "symbol" or text in ("++", "--")
    for level in _LEVELS:
        if found := [index for index in binary if tokens[index].text in level]:
            return found[-1]
    return None


def rewrite(tokens: Sequence[Token], operation: Callable[[str, str, str, bool], str], is_root: bool = True) -> str:
    """The expression, with `operation(left, operator, right, is_root)` for each step that can overflow."""
    tokens = _unbracketed(tokens)
    at = _top_operator(tokens)
    if at is None:
        return f"({spell(tokens)})"
    left, right = (rewrite(side, operation, False) for side in (tokens[:at], tokens[at + 1 :]))
    operator = tokens[at].text
    # An inner difference may go below zero on purpose.
    can_overflow = operator in ("*", "+", "<<") or (operator == "-" and is_root)
    return f"({operation(left, operator, right, is_root)})" if can_overflow else f"({left} {operator} {right})"


def update_parts(tokens: Sequence[Token]) -> tuple[Sequence[Token], str, Sequence[Token]]:
    """The target, the operator and the step of `a += b` or `++a`. The step of the latter is empty."""
    at = next(first for first, _ in outermost(tokens) if tokens[first].text in UPDATES)
    return tokens[:at] or tokens[1:], UPDATES[tokens[at].text], tokens[at + 1 :] if at else []
