"""Which code a change can alter the findings of.

A changed declaration or macro reaches those that use it, in the files that are compiled or linked with its own. All of
these also reach what they call: that is where a removed guard shows.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import MOST_FILES_FOR_A_GUESS, Index
from kscan.cpp.index.units import Unit
from kscan.engine.analysis import Analyzer
from kscan.engine.calls import Calls, takes_a_functor
from kscan.engine.difference import version
from kscan.engine.discovery import with_gpu_code
from kscan.project.focus import Focus
from kscan.project.listing import matcher
from kscan.project.root import PYTHON_SUFFIX, UNIT_SUFFIXES

_SUPPRESSION = re.compile(r"^.*kscan:.*\n?.*", re.MULTILINE)
_LINKS = 2  # from a changed helper to the files that call it
Code = tuple[Unit, Chunk]


class Reach(NamedTuple):
    files: list[str]
    focus: Focus


def _by_code(unit: Unit) -> dict[tuple[object, ...], Chunk]:
    redefined = [history for history in unit.preprocessed.macros.values() if len(history) > 1]

    def key(chunk: Chunk) -> tuple[object, ...]:
        text = unit.code[chunk.start : chunk.stop]
        in_force = (sum(m.offset < chunk.start for m in history) for history in redefined if history[0].name in text)
        return chunk.scope, *unit.build_flags(chunk.start), *in_force, *text.split()

    return {key(chunk): chunk for chunk in unit.chunks}


def _macros(unit: Unit) -> set[tuple[str, tuple[object, ...]]]:
    return {
        (m.name, (m.parameters, m.body, m.default, m.removed, *unit.build_flags(m.offset)))
        for history in unit.preprocessed.macros.values()
        for m in history
    }


def _suppressions(unit: Unit) -> list[str]:
    """Each with the line after it, which it may be meant for."""
    text = unit.source.text
    return _SUPPRESSION.findall(text) if "kscan:" in text else []


def _is_suppressed(unit: Unit, chunk: Chunk) -> bool:
    text = unit.source.text
    return "kscan:" in text[unit.code.rfind("}", 0, chunk.start) + 1 : text.find("\n", chunk.stop)]


def _directives(unit: Unit) -> list[str]:
    """What may change the meaning of any name after it."""
    lines = unit.source.text.replace("\r", "").replace("\\\n", " ").split("\n")
    return [line for line in lines if line.lstrip().startswith(("#", "using namespace"))]


def _differing(old: Unit, new: Unit) -> Iterator[Code]:
    olds, news = _by_code(old), _by_code(new)
    for unit, ours, theirs in ((old, olds, news), (new, news, olds)):
        yield from ((unit, chunk) for code, chunk in ours.items() if code not in theirs)


def _offered(unit: Unit, chunk: Chunk) -> Sequence[str]:
    """The names by which a change spreads. A kernel hands nothing back to its launcher, except through a functor."""
    if "__global__" in unit.words(chunk) and not takes_a_functor(unit, chunk):
        return ()
    if chunk.kind != "function":
        return chunk.names
    # A constructor's last name is that of a field which it initializes.
    text = unit.code[chunk.start : chunk.stop]
    return [name for name in chunk.names if name == chunk.names[-1] or f"{name}::{name}" in text]


def _is_private(unit: Unit, chunk: Chunk) -> bool:
    is_static = "static" in unit.code[chunk.start : chunk.stop].partition("(")[0].split()
    return unit.path.endswith(UNIT_SUFFIXES) and (is_static or "" in chunk.scope)


def _named_by_declarations(edited: list[Code], unit: Unit) -> set[str]:
    """A binding, a table of functions or a prototype can make a way in of a function that it does not call."""
    chunks = (chunk for home, chunk in edited if home is unit and chunk.kind == "declaration")
    return set(unit.registered).union(*map(unit.words, chunks))


class _Users:
    """Of what changed in one file. Beyond its includers, it follows only the names that the evaluator would."""

    def __init__(self, calls: Calls, old: Unit, new: Unit, includers: list[str]) -> None:
        self._calls, self._index = calls, calls.index
        self._hops = {old: 0, new: 0} | dict.fromkeys(map(self._index.unit, includers), 1)  # the files to search
        project = self._index.project
        self._compiled_with = project.reach([new.path, *includers]) if new.path in project.files else {}
        self._launchers: set[str] = set()

    def _holders(self, name: str) -> Sequence[str]:
        return self._calls.mentioning(name, MOST_FILES_FOR_A_GUESS)

    def _search_too(self, paths: Iterable[str], hops: int) -> None:
        for path in paths:
            self._hops.setdefault(self._index.unit(path), hops)

    def _follow_into_headers(self, name: str) -> None:
        """A header may use what its includer has declared or included before it."""
        headers = (path for path in self._holders(name) if path in self._compiled_with)
        self._search_too((path for path in headers if not self._index.declaring(path, name)), 1)

    def _follow_links(self, unit: Unit, chunk: Chunk) -> None:
        """Other files call a helper for its checks or its result. What leads to a launch is taken to give neither."""
        if self._hops[unit] >= _LINKS or chunk.kind != "function":
            return
        if not self._launchers.isdisjoint(unit.words(chunk)) or self._calls.may_be_a_launcher(unit, chunk):
            self._launchers.update(_offered(unit, chunk))
        elif not _is_private(unit, chunk):
            for name in set(_offered(unit, chunk)) - self._index.operators.keys():
                self._search_too(self._holders(name), self._hops[unit] + 1)

    def _macros_using(self, names: set[str], units: list[Unit]) -> set[str]:
        found = set()
        for unit in units:
            for name, history in unit.preprocessed.macros.items():
                if any(not names.isdisjoint(macro.body) for macro in history):
                    found.add(name)
                    self._search_too(self._holders(name), self._hops[unit])
        return found

    def of(self, edited: list[Code], macros: set[str]) -> list[Code]:
        """With all that uses these, directly or not, and also through a macro."""
        found, names, latest = dict.fromkeys(edited), set[str](), edited
        while fresh := ({name for code in latest for name in _offered(*code)} | macros) - names:
            names |= fresh
            for code in latest:
                self._follow_links(*code)
            for name in sorted(fresh):
                self._follow_into_headers(name)
            near = [unit for unit in self._hops if any(name in unit.source.text for name in fresh)]
            users = ((unit, chunk) for unit in near for chunk in unit.chunks if not fresh.isdisjoint(unit.words(chunk)))
            latest = [code for code in users if code not in found]
            found |= dict.fromkeys(latest)
            macros = self._macros_using(fresh, near)
        return list(found)


def _add_changes(focus: Focus, index: Index, before: Mapping[str, bytes]) -> None:
    project, graph = index.project, Calls(index)
    earlier, changed, rebound = set[Unit](), list[Code](), set[str]()
    for path, data in before.items():
        old = version(index, path, data)
        new = index.unit(path) if path in project.files else version(index, path, b"")
        includers = project.includers(path) if path in project.files else []
        edited, macros = list(_differing(old, new)), {name for name, _ in _macros(old) ^ _macros(new)}
        earlier.add(old)
        rebound |= _named_by_declarations(edited, old) ^ _named_by_declarations(edited, new)
        focus.changed.setdefault(path, set())
        if _directives(old) != _directives(new) or old.problem or new.problem:
            focus.whole.update((path, *includers))
            changed += [(unit, chunk) for unit in (old, new) for chunk in unit.chunks]
        if edited or macros:
            changed += _Users(graph, old, new, includers).of(edited, macros)
        if _suppressions(old) != _suppressions(new) or any(_is_suppressed(*code) for code in edited):
            focus.whole.add(path)  # only then is it known which of them are unused
    calls = graph.below(dict.fromkeys(changed))
    still_called = {(call.home.path, call.callee.names) for call in calls if call.unit not in earlier}
    for unit, chunk in changed:
        focus.changed[unit.path].add(chunk.names)
    for call in calls:
        # What has lost its caller, or is named anew without a call, may now be a way in itself.
        only_called = (call.home.path, call.callee.names) in still_called and call.name not in rebound
        (focus.called if only_called else focus.changed)[call.home.path].add(call.callee.names)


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
