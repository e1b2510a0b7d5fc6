"""Write edits the way their file is written: its 64-bit type, its style of cast, and any include that they need."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from kscan.cpp.fix.program import Program, Unfit
from kscan.cpp.fix.spans import Span
from kscan.cpp.index.units import Unit
from kscan.explain.syntax import edit
from kscan.findings import Edit
from kscan.symbolic.integers import INT64, UINT64, IntType

_WIDE_TYPES = re.compile(r"\b(std::)?u?int64_t\b|\blong long\b")
_NUMBER_TYPE = r"(?:std::)?(?:u?int(?:\d+_t)?|unsigned(?: int)?|(?:long )?long|size_t|float|double)"
_CASTS: dict[Literal["static", "c", "functional"], re.Pattern[str]] = {
    "static": re.compile(rf"static_cast<{_NUMBER_TYPE}>"),
    "c": re.compile(rf"(?<![\w>])\({_NUMBER_TYPE}\)( ?)(?=[\w(])"),
    "functional": re.compile(rf"(?<![\w<:]){_NUMBER_TYPE}\("),
}
_PRIMARY = re.compile(r"[\w.:]+(?:->[\w.]+|\[[^\[\]]*\]|\([^()]*\)|\.\w+)*")
_OPENS_A_GROUP = re.compile(r"(?:[-+*/%&|^=,(\[?:<]|\breturn)\s*\($")
_FIXED_WIDTH = re.compile(r"\bu?int(?:8|16|32|64)_t\b")
_GIVES_FIXED_WIDTH = re.compile(r"(?:cstdint|stdint\.h|cinttypes|inttypes\.h|(?:ATen|c10|torch)/.*)")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+).*\n", re.MULTILINE)
_SYSTEM_INCLUDE = re.compile(r"#include <(.*)>[ \t]*\r?\n")
_LEADING_COMMENT = re.compile(r"(?:(?:[ \t]*//.*\r?\n)+|/\*(?s:.*?)\*/[ \t]*\r?\n)[ \t]*\r?\n")
Splice = tuple[Span, str]


@dataclass(frozen=True)
class Style:
    wide: str
    casts: Literal["static", "c", "functional"]
    gap: str = ""  # after a C cast

    def name(self, type_: IntType) -> str:
        if type_ is UINT64:
            return {"long": "ulong", "long long": "unsigned long long"}.get(self.wide, self.wide.replace("int", "uint"))
        return self.wide if type_ is INT64 else type_.name

    def cast(self, type_: IntType, operand: str) -> tuple[str, str]:
        return self.cast_to(self.name(type_), operand)

    def cast_to(self, name: str, operand: str) -> tuple[str, str]:
        if self.casts == "static":
            return f"static_cast<{name}>(", ")"
        if self.casts == "functional" and " " not in name:
            return f"{name}(", ")"
        return (f"({name}){self.gap}", "") if _PRIMARY.fullmatch(operand) else (f"({name}){self.gap}(", ")")


def style_of(unit: Unit) -> Style:
    text = unit.code
    if unit.path.endswith(".cl"):
        return Style("long", "c")
    spelled = Counter(
        match[0] if " " in match[0] else f"{match[1] or ''}int64_t" for match in _WIDE_TYPES.finditer(text)
    )
    # Source that is compiled at run time has no headers to draw on.
    stands_alone = 'extern ""' in text and not unit.index.project.files[unit.path].includes
    wide = max(("int64_t", "std::int64_t", "long long"), key=spelled.__getitem__)
    wide = "long long" if stands_alone and not spelled else wide
    found = {style: list(pattern.finditer(text)) for style, pattern in _CASTS.items()}
    casts = max(found, key=lambda style: (sum(bool(_WIDE_TYPES.search(m[0])) for m in found[style]), len(found[style])))
    gaps = Counter(match[1] for match in found["c"])
    return Style(wide, "c" if unit.path.endswith(".c") else casts, max(("", " "), key=gaps.__getitem__))


def cast_splices(program: Program, span: Span, type_: IntType, style: Style) -> Iterator[Splice]:
    """The parentheses of `(a / b)` serve the cast too."""
    unit, text = span.unit, program.masked(span.unit)
    opening, closing = style.cast(type_, text[span.lo : span.hi])
    if closing and text.startswith(")", span.hi) and _OPENS_A_GROUP.search(text, max(span.lo - 40, 0), span.lo):
        yield Span(unit, span.lo - 1, span.lo), opening
        yield Span(unit, span.hi, span.hi + 1), closing
    else:
        yield Span(unit, span.lo, span.lo), opening
        yield Span(unit, span.hi, span.hi), closing


def merged(groups: Iterable[list[Splice]]) -> list[Edit]:
    """One edit for each group of splices, such as the two ends of a cast, or for groups that lie inside each other."""
    by_unit: defaultdict[Unit, list[list[Splice]]] = defaultdict(list)
    for group in groups:
        by_unit[group[0][0].unit].append(group)
    edits: list[Edit] = []
    for unit, listed in by_unit.items():
        # Where they meet, an outer group opens first and closes last.
        ordered = sorted(listed, key=lambda group: (group[0][0].lo, -group[-1][0].hi))
        run: list[tuple[tuple[int, ...], Splice]] = []
        for depth, group in enumerate(ordered):
            if run and group[0][0].lo >= max(span.hi for _, (span, _) in run):
                edits.append(_one_edit(unit, run))
                run = []
            run += [((group[0][0].lo, 1, depth), group[0]), *(((s[0].lo, 0, -depth), s) for s in group[1:])]
        edits.append(_one_edit(unit, run))
    return edits


def _one_edit(unit: Unit, run: list[tuple[tuple[int, ...], Splice]]) -> Edit:
    ordered = [splice for _, splice in sorted(run, key=itemgetter(0))]
    start = position = ordered[0][0].lo
    text = ""
    for span, replacement in ordered:
        text += unit.source.text[position : span.lo] + replacement
        position = span.hi
    if any("\udc80" <= character <= "\udcff" for character in text):
        raise Unfit("the code to be changed holds a comment that is not UTF-8")
    return edit(unit, start, position, text)


def missing_include(program: Program, unit: Unit, style: Style) -> Edit | None:
    if "int64_t" not in style.wide or (style.wide == "int64_t" and _FIXED_WIDTH.search(unit.code)):
        return None
    project = program.index.project
    included = (name for path in project.closure(unit.path) for name in project.files[path].includes)
    if style.wide in unit.code or any(map(_GIVES_FIXED_WIDTH.fullmatch, included)):
        return None
    is_c = unit.path.endswith((".c", ".h")) and "std::" not in unit.code + style.wide
    return include(program, unit, "stdint.h" if is_c else "cstdint")


def include(program: Program, unit: Unit, header: str) -> Edit:
    """In order among the first system headers, else after the include guard or the opening comment."""
    text = program.masked(unit)
    first_code = len(unit.code) - len(unit.code.lstrip())
    directives = list(_DIRECTIVE.finditer(text, 0, first_code + 1))
    names = [directive[1] for directive in directives]
    guard = 2 if names[:2] == ["ifndef", "define"] else 1 if names[:1] == ["pragma"] else 0
    depth = 0
    for directive in directives[guard:]:
        depth += directive[1].startswith("if") - (directive[1] == "endif")
        if directive[1] == "include" and not depth and "<" in directive[0]:
            at = directive.start()
            while (earlier := _SYSTEM_INCLUDE.match(text, at)) and earlier[1] < header:
                at = earlier.end()
            return edit(unit, at, at, f"#include <{header}>\n")
    if guard:
        return edit(unit, at := directives[guard - 1].end(), at, f"\n#include <{header}>\n")
    comment = _LEADING_COMMENT.match(unit.source.text)
    return edit(unit, at := comment.end() if comment else 0, at, f"#include <{header}>\n\n")
