"""Find an expression in the definition of the macro that it came from. Its own span is that of the macro's use."""

from __future__ import annotations

import re

from kscan.cpp.explain import edits
from kscan.cpp.frontend.macros import CONTINUED_LINES, Macro
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.locations import Location

_WORD = re.compile(r"[^\W\d]\w*")
_LINE = re.compile(r"[^\s\\](?:.*[^\s\\])?")


def _macros_behind(site: Location) -> list[Macro]:
    """Those of its own file."""
    unit, _ = edits.opened(site)
    preprocessed = unit.preprocessed
    names = _WORD.findall(preprocessed.text, site.node.lo, site.node.hi)[:1]
    found = []
    for name in names:
        if (macro := unit.macro(name, site.node.lo)) and macro in preprocessed.macros.get(name, ()):
            found.append(macro)
            names += [word for word in dict.fromkeys(macro.body) if word in preprocessed.macros and word not in names]
    return found


def in_definition(site: Location) -> Location | None:
    """The line that shares the most words with the expression."""
    wanted, text = set(_WORD.findall(dump.text(edits.opened(site)[1]))), site.unit.source.text
    best, most = None, 0
    for macro in _macros_behind(site):
        definition = CONTINUED_LINES.match(text, macro.offset)
        lines = list(_LINE.finditer(text, *definition.span())) if definition else []
        for line in lines[1:] or lines:
            if (shared := len(wanted.intersection(_WORD.findall(line[0])))) > most:
                best, most = Location(site.unit, ir.Opaque(*line.span()), site.function), shared
    return best
