"""Which code a change can alter the findings of.

A changed declaration reaches those that use it, in its file and in the files that include that. It also reaches what it
calls: that is where a removed guard shows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.engine.analysis import Analyzer
from kscan.engine.calls import Calls
from kscan.engine.difference import version
from kscan.engine.discovery import with_gpu_code
from kscan.project.focus import Focus
from kscan.project.listing import matcher
from kscan.project.root import PYTHON_SUFFIX

_SUPPRESSION = re.compile(r"^.*kscan:.*\n?.*", re.MULTILINE)
Code = tuple[Unit, Chunk]


class Reach(NamedTuple):
    files: list[str]
    focus: Focus


def _by_code(unit: Unit) -> dict[tuple[object, ...], Chunk]:
    code = unit.code
    return {(c.scope, *unit.build_flags(c.start), *code[c.start : c.stop].split()): c for c in unit.chunks}


def _suppressions(unit: Unit) -> list[str]:
    """Each with the line after it, which it may be meant for."""
    text = unit.source.text
    return _SUPPRESSION.findall(text) if "kscan:" in text else []


def _is_suppressed(unit: Unit, chunk: Chunk) -> bool:
    text = unit.source.text
    return "kscan:" in text[unit.code.rfind("}", 0, chunk.start) + 1 : text.find("\n", chunk.stop)]


def _directives(unit: Unit) -> list[str]:
    lines = unit.source.text.replace("\r", "").replace("\\\n", " ").split("\n")
    return [line for line in lines if line.lstrip().startswith("#")]


def _differing(old: Unit, new: Unit) -> Iterator[Code]:
    olds, news = _by_code(old), _by_code(new)
    for unit, ours, theirs in ((old, olds, news), (new, news, olds)):
        yield from ((unit, chunk) for code, chunk in ours.items() if code not in theirs)


def _offered(unit: Unit, chunk: Chunk) -> Sequence[str]:
    """The names by which a change spreads. A kernel hands nothing back to its launcher."""
    return () if "__global__" in unit.words(chunk) else chunk.names[-1:] if chunk.kind == "function" else chunk.names


def _with_users(edited: list[Code], units: list[Unit]) -> list[Code]:
    """With all that uses it in these files, directly or not, and also through a macro."""
    found, names = dict.fromkeys(edited), set[str]()
    fresh = {name for code in edited for name in _offered(*code)}
    while fresh:
        names |= fresh
        near = [unit for unit in units if any(name in unit.source.text for name in fresh)]
        users = [(unit, chunk) for unit in near for chunk in unit.chunks if not fresh.isdisjoint(unit.words(chunk))]
        macros = (macro for unit in near for history in unit.preprocessed.macros.values() for macro in history)
        through_macros = {macro.name for macro in macros if not fresh.isdisjoint(macro.body)}
        found |= dict.fromkeys(users)
        fresh = ({name for code in users for name in _offered(*code)} | through_macros) - names
    return list(found)


def _add_changes(focus: Focus, index: Index, before: Mapping[str, bytes]) -> None:
    project, earlier, changed = index.project, set[Unit](), list[Code]()
    for path, data in before.items():
        old = version(index, path, data)
        new = index.unit(path) if path in project.files else version(index, path, b"")
        includers = project.includers(path) if path in project.files else []
        earlier.add(old)
        focus.changed.setdefault(path, set())
        if _directives(old) != _directives(new) or old.problem or new.problem:
            focus.whole.update((path, *includers))
            changed += [(unit, chunk) for unit in (old, new) for chunk in unit.chunks]
        elif edited := list(_differing(old, new)):
            changed += _with_users(edited, [old, new, *map(index.unit, includers)])
        if _suppressions(old) != _suppressions(new) or any(_is_suppressed(*code) for code in _differing(old, new)):
            focus.whole.add(path)  # only then is it known which of them are unused
    calls = Calls(index).below(changed)
    still_called = {(call.home.path, call.callee.names) for call in calls if call.unit not in earlier}
    for unit, chunk in changed:
        focus.changed[unit.path].add(chunk.names)
    for call in calls:
        # What has lost its caller may now be a way in itself.
        kind = focus.called if (call.home.path, call.callee.names) in still_called else focus.changed
        kind[call.home.path].add(call.callee.names)


def affected(analyzer: Analyzer, before: Mapping[str, bytes]) -> Reach:
    """`before` holds the old contents of each changed file: empty if it is new, or if they are not known."""
    project, focus = analyzer.project, Focus()
    scripts = {path: data for path, data in before.items() if path.endswith(PYTHON_SUFFIX)}
    if scripts:
        from kscan.python import dependents

        focus.whole |= dependents.affected(project, scripts)
    sources = {path: data for path, data in before.items() if path not in scripts}
    for index in analyzer.cpp.indexes_for(sources):
        _add_changes(focus, index, sources)
    excluded = matcher(project.options.exclude)
    found = {*focus.whole, *focus.changed, *focus.called}
    present = (path for path in found if path in project.files and not excluded(project.relative(path)))
    return Reach(sorted(with_gpu_code(project, analyzer.models, present)), focus)
