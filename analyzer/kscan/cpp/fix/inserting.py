"""Put checks into their files. Those that can stand at one place become one statement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kscan.cpp.fix import checks, spelling
from kscan.cpp.fix.facts import Facts
from kscan.cpp.index.units import Unit
from kscan.explain.ceilings import Limit
from kscan.explain.syntax import edit
from kscan.findings import Edit

Window = tuple[int, ...]  # the offsets in one block at which a check may stand, the earliest first
_TOO_LARGE = "this input is too large for 32-bit indexing"


@dataclass(frozen=True)
class Check:
    limit: Limit
    message: str
    unit: Unit
    origin: int  # the offset of the statement that it protects
    window: Window
    of_launch: str = ""  # the platform whose limit on a launch it is
    only: str = ""  # the platform that it is built for, if not for all


def edits_for(wanted: Mapping[Check, Facts]) -> dict[Check, list[Edit]]:
    by_file, together = defaultdict(list), defaultdict(list)
    for check in wanted:
        by_file[check.unit.path].append(check)
    for path, listed in by_file.items():
        offsets = _shared_places(check.window for check in listed)
        for check in listed:
            together[path, offsets[check.window], check.of_launch].append(check)
    written: dict[Check, list[Edit]] = {}
    for (_, offset, _), shared in together.items():
        written |= dict.fromkeys(shared, _edits(wanted[shared[0]], offset, shared))
    return written


def _shared_places(windows: Iterable[Window]) -> dict[Window, int]:
    """An offset in each window of a file: as few different ones as can be, each as early as that allows."""
    found: dict[Window, int] = {}
    for window in sorted(set(windows), reverse=True):
        found[window] = min(set(found.values()).intersection(window), default=window[0])
    return found


def _edits(facts: Facts, offset: int, shared: Sequence[Check]) -> list[Edit]:
    unit, only, program = shared[0].unit, shared[0].only, facts.program
    style, form = facts.style(unit), checks.form_for(program, unit)
    lowest: dict[object, Limit] = {}
    limits = [check.limit for check in shared]
    for limit in sorted([*filter(checks.can_fail, limits)] or limits, key=lambda limit: limit.most):
        lowest.setdefault((limit.value, limit.unless), limit)
    mosts = dict.fromkeys(_rounded(limit.most) for limit in lowest.values())
    line, column = unit.source.position(offset)
    before = unit.source.line(line)[: column - 1]
    indent = before[: len(before) - len(before.lstrip())]
    is_inline = bool(before.strip()) and not only
    reason = shared[0].message if all(check.message == shared[0].message for check in shared) else _TOO_LARGE
    message = f"{reason} (the limit is {' or '.join(mosts)})"
    text = checks.statement(form, [*lowest.values()], style, message, None if is_inline else indent)
    lines = f"{indent}{text}\n"
    if only:
        macro = "USE_ROCM" if "USE_ROCM" in unit.source.text else "__HIP_PLATFORM_AMD__"
        lines = f"#if{'n' * (only == 'cuda')}def {macro}\n{lines}#endif\n"
    while line > 1 and unit.source.line(line - 1).lstrip().startswith("//"):  # a comment stays with its statement
        line -= 1
    at = offset if before.strip() else unit.source.offset(line, 1)
    found = [edit(unit, at, at, f"{text} " if is_inline else f"\n{lines}{indent}" if before.strip() else lines)]
    if form.header and form.header not in program.index.project.files[unit.path].includes:
        found.append(spelling.include(program, unit, form.header))
    if style.wide in text and (header := spelling.missing_include(program, unit, style)):
        found.append(header)
    return found


def _rounded(most: int) -> str:
    return str(most) if most < 2**30 else "2^31" if most < 2**31 + 2**30 else "2^32"
