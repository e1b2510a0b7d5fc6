"""Make a cut-down program build, by reading the compiler's errors.

No repair touches a function on the way to the fault. A function elsewhere that cannot be built
keeps its name and stops the run if it is called, so nothing is ever run in its place.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from kscan_validate.source.program import ENTRY, Built, Program, Variant
from kscan_validate.source.toolchain import CompileError, Diagnostic
from kscan_validate.source.unit.conditions import conditions_at, defines_for
from kscan_validate.source.unit.cut import Splice
from kscan_validate.source.unit.outline import Declaration, members

_MAX_ROUNDS = 10
_NAMES_TORCH = re.compile(r"\b(at|c10|torch)\b|\b(AT|C10|TORCH)_")
_UNDEFINED = re.compile(
    r"""identifier "(\w+)" is undefined|'(\w+)' (?:was not declared|does not name a type|has not been declared)"""
    r"""|(?:undeclared identifier|unknown type name) '(\w+)'|has no member "(\w+)"|'(\w+)' is not a member"""
)


def build_with_repairs(program: Program, variant: Variant, essential: Collection[Declaration]) -> Built:
    """For every architecture if it can be, and otherwise for the first, which is the one that errors are mended for."""
    with contextlib.suppress(CompileError):
        return program.build(variant)
    first = program.toolchain.archs[:1]
    program.archs = program.archs or first
    built = _repaired(program, variant, essential)
    if program.archs == first:
        program.archs = ()
        with contextlib.suppress(CompileError):
            return program.build(variant)
        program.archs = first
    return built


def _repaired(program: Program, variant: Variant, essential: Collection[Declaration]) -> Built:
    for _ in range(_MAX_ROUNDS - 1):
        try:
            return program.build(variant)
        except CompileError as error:
            repair = _Repair(program, variant, essential, error)
            mends = repair.supply, repair.declare_operators, repair.change_flags, repair.remove, repair.keep_all_headers
            if not any(mend() for mend in mends):
                raise
    return program.build(variant)


class _Repair:
    def __init__(self, program: Program, variant: Variant, essential: Collection[Declaration], error: CompileError):
        self._program = program
        self._cut = program.cut
        self._variant = variant
        self._essential = essential
        self._error = error
        self._tried = {path: list(splices) for path, splices in self._cut.repairs.items()}
        self._paths = {self._cut.name_of(path): path for path in self._cut.files}

    def supply(self) -> bool:
        """Keep a declaration that was cut, or define the macro that a definition hangs on."""
        found = (_UNDEFINED.search(diagnostic.text) for diagnostic in self._error.diagnostics)
        names = list(dict.fromkeys(match[match.lastindex or 0] for match in found if match))
        return self._cut.require(names) or any(self._define(name) for name in names) or self._avoid_error_directive()

    def _define(self, name: str) -> bool:
        # Of several element types, float is the one that every operation takes.
        choices = [
            (macro.body != ("float",), conditions_at(file, token.start))
            for file in self._cut.files.values()
            for macro, token in file.definitions
            if macro.name == name
        ]
        choices += [
            (True, conditions_at(file, declaration.start))
            for file in self._cut.files.values()
            for declaration in self._cut.tree.declarations(file)
            if name in declaration.names
        ]
        ordered = (conditions for _, conditions in sorted(choices, key=lambda choice: choice[0]))
        return any(self._add_defines(conditions) for conditions in ordered)

    def _avoid_error_directive(self) -> bool:
        for diagnostic in self._error.diagnostics:
            if "#error" in diagnostic.text and (place := self._place(diagnostic)):
                conditions = conditions_at(self._cut.files[place[0]], place[1] - 1)
                if any(self._add_defines({text: not holds}) for text, holds in reversed(conditions.items())):
                    return True
        return False

    def _add_defines(self, conditions: dict[str, bool]) -> bool:
        added = defines_for(conditions, {*self._program.defines, *self._variant.sizes})
        self._program.defines |= added
        return bool(added)

    def declare_operators(self) -> bool:
        if not (self._program.headers().lacks_operators and _NAMES_TORCH.search(self._error.output)):
            return False
        self._program.kept_headers = "every operator"
        return True

    def change_flags(self) -> bool:
        program, output = self._program, self._error.output
        needed = re.search(r"requires \.target (sm_\d+)|not supported on \.target", output)
        if needed and program.archs == program.toolchain.archs[:1] and program.settings.arch is None:
            newer = ("sm_90a" if needed[1] in (None, "sm_90") else needed[1],)
            is_new, program.archs = newer != program.archs, newer
            return is_new
        if program.standard < 20 and re.search(r"c\+\+20|\b(concept|requires|consteval)\b", output, re.IGNORECASE):
            program.standard = 20
        elif not program.hides_half_operators and re.search(r"more than one.*(Half|BFloat16)", output, re.DOTALL):
            program.hides_half_operators = True  # as torch's own build of an extension does
        else:
            return False
        return True

    def remove(self) -> bool:
        """Give up whatever failed and is not on the way to the fault."""
        program = self._program
        if (unit := self._error.unit) in program.optional_units:
            program.optional_units.remove(unit)
            self._cut.units.remove(unit)
            return True
        removed = [self._remove(diagnostic) for diagnostic in self._error.diagnostics]
        return any(removed)

    def _remove(self, diagnostic: Diagnostic) -> bool:
        if diagnostic.path == ENTRY:
            return self._remove_member_statement(diagnostic.line)
        place = self._place(diagnostic)
        if place is None:
            return False
        path, offset = place
        line_end = offset + len(self._cut.files[path].source.line(diagnostic.line))
        kept = (found for found in self._cut.tree.declarations(self._cut.files[path]) if found in self._cut.kept)
        declaration = _overlapping(list(kept), offset, line_end)
        if declaration is None or declaration in self._essential:
            return False
        if declaration.kind == "type" and declaration.body:
            declaration = _overlapping(members(declaration), offset, line_end) or declaration
        untried = [splice for splice in _removals(declaration, line_end) if splice not in self._tried.get(path, ())]
        self._cut.repairs[path] += untried[:1]
        return bool(untried)

    def _remove_member_statement(self, line: int) -> bool:
        """A member that is private, or of a type that cannot be set, keeps its default."""
        lines = self._program.entry_lines(self._variant)
        statement = lines[line - 1].strip() if line <= len(lines) else ""
        glue = self._program.glue
        if not re.search(r"kscan::(object|element)\(", statement):
            return False
        statements = {name: tuple(s for s in all_ if s != statement) for name, all_ in glue.statements.items()}
        self._program.glue = replace(glue, statements=statements)
        return statements != glue.statements

    def keep_all_headers(self) -> bool:
        program = self._program
        is_hopeless = "No such file" in self._error.output
        if is_hopeless or program.kept_headers == "all" or not program.headers().replaced:
            return False
        program.kept_headers = "all"
        self._cut.repairs.clear()
        return True

    def _place(self, diagnostic: Diagnostic) -> tuple[Path, int] | None:
        path = self._paths.get(diagnostic.path)
        if path is None or not 0 < diagnostic.line <= self._cut.files[path].source.text.count("\n") + 1:
            return None
        return path, self._cut.files[path].source.offset(diagnostic.line, 1)


def _overlapping(declarations: Sequence[Declaration], start: int, end: int) -> Declaration | None:
    return next((found for found in declarations if found.start < end and start < found.end), None)


def _removals(declaration: Declaration, error_line_end: int) -> Iterator[Splice]:
    """First a function's body, then the whole declaration."""
    body = declaration.tokens[declaration.body]
    if declaration.kind == "function" and body.start < error_line_end:
        yield Splice(body.start, declaration.end, f'{{ KSCAN_MISSING("{min(declaration.names)}"); }}')
    yield Splice(declaration.start, declaration.end, "")
