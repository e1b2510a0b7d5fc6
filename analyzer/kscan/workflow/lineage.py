"""Whether a finding is an earlier one in edited code, or a new one that looks like it.

A rename or a move leaves nothing behind. Where the old function or the old variables are still there, the old fault was
fixed, and the look-alike is new.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kscan.cpp.frontend.directives import preprocess
from kscan.cpp.frontend.mask import mask
from kscan.cpp.frontend.outline import outline
from kscan.errors import LimitExceeded
from kscan.findings import Finding
from kscan.source import SourceText, decode
from kscan.workflow.compare import NAME, QUOTE, Comparable, shape, squeeze, tokens
from kscan.workflow.files import Reader, absolute

_STATEMENT_END = re.compile(r"[;{}]")
_MEMBER = re.compile(r"(?:\.|->)\s*\w+")
_CUT_OFF = re.compile(r"\w*\.\.\.`")


class _Definition(NamedTuple):
    """A function, or a struct with its methods."""

    name: tuple[str, ...]  # with its namespaces
    text: str  # without comments and strings
    lines: range

    @property
    def head(self) -> str:
        return squeeze(self.text.partition("{")[0])


def _definitions(data: bytes | None) -> list[_Definition]:
    source = SourceText(decode(data or b""))
    try:
        code = preprocess(mask(source.text), {}, ()).text
    except LimitExceeded:
        return []
    return [
        _Definition(
            (*chunk.scope, *chunk.names[-1:]),
            code[chunk.start : chunk.stop],
            range(source.position(chunk.start)[0], source.position(chunk.stop)[0] + 1),
        )
        for chunk in outline(code)
        if chunk.kind != "declaration"
    ]


def _names(text: str) -> set[str]:
    return set(NAME.findall(text))


class Lineage:
    """Paths start at `folder`. A baseline has no `before`: it keeps only the names and messages of its findings."""

    def __init__(self, folder: Path, after: Reader, before: Reader | None = None) -> None:
        self._after = cache(lambda path: _definitions(after(absolute(folder / path))))
        self._before = cache(lambda path: _definitions(before(absolute(folder / path)) if before else None))

    def continues(self, new: Finding, old: Comparable) -> bool:
        home = _around(self._after(new.path), new)
        return not self._stayed_behind(new, home, old) and _same_expression(new, home, old)

    def _stayed_behind(self, new: Finding, home: _Definition | None, old: Comparable) -> bool:
        """Whether the old finding's function is still there, apart from the new one's."""
        was = _around(self._before(old.path), old) if isinstance(old, Finding) else None
        if was is None or home is None:
            moved = (new.path, new.function) != (old.path, old.function)
            return moved and any(_defines(other, old.function) for other in self._after(old.path))
        namesakes = [other for other in self._after(old.path) if other.name == was.name]
        if home in namesakes and new.path == old.path:
            # Of several overloads, or of one struct's methods, it may be another.
            if new.function != old.function:
                return _defines(home, old.function)
            return home.head != was.head and any(other.head == was.head for other in namesakes)
        if len(namesakes) < sum(other.name == was.name for other in self._before(old.path)):
            return False
        # Code that was extracted is called from where it was.
        extracted = home.name[-1:] != was.name[-1:] and any(home.name[-1] in _names(other.text) for other in namesakes)
        return not extracted


def _around(definitions: list[_Definition], finding: Finding) -> _Definition | None:
    return next(
        (definition for definition in definitions if finding.line in definition.lines and definition.name), None
    )


def _defines(definition: _Definition, function: str) -> bool:
    """By name, or as a method with a body."""
    method = rf"(?<![\w.>]){re.escape(function)}\s*\([^;{{}}]*\)[\w\s]*\{{"
    return function in definition.name[-1:] or re.search(method, definition.text) is not None


def _same_expression(new: Finding, home: _Definition | None, old: Comparable) -> bool:
    line = old.source if isinstance(old, Finding) else ""
    if new.id == old.id or tokens(new.message) == tokens(old.message) or (line and tokens(line) == tokens(new.source)):
        return True
    was, now = (_names(_CUT_OFF.sub("", " ".join(QUOTE.findall(item.message)))) for item in (old, new))
    if home is None:
        return False
    # Some names were replaced. A long quote is cut short, at a place that depends on their lengths.
    if shape(old.message) != shape(new.message) and not _CUT_OFF.search(old.message + new.message):
        return False
    if any(was <= _names(statement) for statement in _STATEMENT_END.split(home.text)):
        return False
    if _CUT_OFF.search(new.message):
        now |= _names(new.source)
    in_use = _names(_MEMBER.sub("", home.text))
    return in_use.isdisjoint(was - now) or (bool(line) and shape(line) == shape(new.source))
