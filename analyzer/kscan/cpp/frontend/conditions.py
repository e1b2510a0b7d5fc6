"""Decide `#if` conditions, with a third answer for those that depend on the build."""

from __future__ import annotations

import re
from collections.abc import Callable

from kscan.cpp.frontend.tokens import TOKEN
from kscan.symbolic import terms
from kscan.symbolic.integers import parse_literal
from kscan.symbolic.terms import Term

# A macro's body, "" if it is known to be undefined, and None if that depends on the build.
Lookup = Callable[[str], str | None]

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_NEGATION = re.compile(r"(!?)\s*(?:defined\s*\(\s*(\w+)\s*\)|defined\s+(\w+))")
_VERSIONS = re.compile(r"(\d+) <= (\d+) <= (\d+)")  # the oldest, the usual and the newest
_LONGEST = 400  # tokens


class _Reader:
    def __init__(self, text: str, lookup: Lookup, depth: int) -> None:
        self.pending = TOKEN.findall(text)[:_LONGEST][::-1]
        self.lookup = lookup
        self.depth = depth

    def take(self) -> str:
        return self.pending.pop() if self.pending else ""

    def expression(self, level: int = 0) -> Term:
        left = self.primary()
        while self.pending and _PRECEDENCE.get(self.pending[-1], -1) >= level:
            op = self.take()
            left = terms.apply(op, left, self.expression(_PRECEDENCE[op] + 1))
        return left

    def primary(self) -> Term:
        token = self.take()
        unknown = terms.Symbol(0, token, "opaque", -terms.HUGE, terms.HUGE, 0)
        if token == "!":
            return terms.negate(terms.truth(self.primary()))
        if token == "(":
            inner = self.expression()
            return inner if self.take() == ")" else unknown
        if token == "defined":
            name = self.take()
            if name == "(":
                name, _ = self.take(), self.take()
            body = self.lookup(name)
            return unknown if body is None else terms.const(int(bool(body)))
        if literal := parse_literal(token):
            return terms.const(literal[0])
        if self.pending[-1:] == ["("]:
            while self.take() not in (")", ""):
                pass
            return unknown
        body = self.lookup(token)
        if body is None or self.depth > 3:
            return unknown
        if versions := _VERSIONS.fullmatch(body):
            return terms.Symbol(0, token, "opaque", int(versions[1]), int(versions[3]), 0)
        return _Reader(body, self.lookup, self.depth + 1).expression() if body else terms.ZERO


def decide(condition: str, lookup: Lookup) -> bool | None:
    reader = _Reader(condition, lookup, 0)
    value = terms.truth(reader.expression()).constant
    return None if value is None or reader.pending else bool(value)


def usual_version(body: str) -> str:
    """A model gives a toolkit's version as a range. Any other body stays as it is."""
    versions = _VERSIONS.fullmatch(body)
    return versions[2] if versions else body


def normalize(condition: str) -> tuple[str, bool]:
    """One spelling for a condition and its opposite, and which of the two this is."""
    match = _NEGATION.fullmatch(condition.strip())
    if match:
        return f"defined({match[2] or match[3]})", not match[1]
    return " ".join(condition.split()), True
