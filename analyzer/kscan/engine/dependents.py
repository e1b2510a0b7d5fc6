"""Which code a change can alter the findings of.

A changed declaration or macro reaches those that use it, in the files that are compiled or linked with its own. All of
these also reach what they call: that is where a removed guard shows.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kscan.cpp.frontend.macros import Macro
from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.callers import functions_of
from kscan.cpp.index.lookup import MOST_FILES_FOR_A_GUESS, Index
from kscan.cpp.index.units import Unit
from kscan.engine.analysis import Analyzer
from kscan.engine.calls import Call, Calls
from kscan.engine.discovery import with_gpu_code
from kscan.engine.revision import Code, Revision
from kscan.project.focus import Focus
from kscan.project.listing import matcher
from kscan.project.root import PYTHON_SUFFIX, UNIT_SUFFIXES

_LINKS = 2  # from a changed helper to the files that call it
_TYPE_PARAMETER = re.compile(r"\b(?:typename|class|auto)\b")
_DEVICE_LAMBDA = re.compile(r"__device__|LAMBDA|\]\s*[A-Z_]{4}")


class Reach(NamedTuple):
    files: list[str]
    focus: Focus


def _is_kernel(unit: Unit, chunk: Chunk) -> bool:
    return "__global__" in unit.words(chunk)


def _is_generic(unit: Unit, chunk: Chunk) -> bool:
    return _TYPE_PARAMETER.search(unit.code[chunk.start : chunk.stop].partition("{")[0]) is not None


def _can_run_in_a_kernel(unit: Unit, chunk: Chunk) -> bool:
    functions = (function for item in unit.readable_definitions(chunk) for function in functions_of(item.node))
    return any(function.kind in ("device", "both") or function.name == "operator()" for function in functions)


def _names(unit: Unit, chunk: Chunk) -> Sequence[str]:
    if chunk.kind != "function":
        return chunk.names
    # A constructor's last name is that of a field which it initializes.
    text = unit.code[chunk.start : chunk.stop]
    return [name for name in chunk.names if name == chunk.names[-1] or f"{name}::{name}" in text]


def _offered(unit: Unit, chunk: Chunk) -> Sequence[str]:
    """The names by which a change spreads. A kernel hands nothing back to its launcher."""
    return () if _is_kernel(unit, chunk) else _names(unit, chunk)


def _may_name(macro: Macro, names: set[str]) -> bool:
    """Also by pasting an argument to a part of the name."""
    body = macro.body
    pasted = {token for at in range(1, len(body) - 1) if body[at] == "##" for token in (body[at - 1], body[at + 1])}
    parts = tuple(part for part in pasted.difference(macro.parameters or ()) if part.strip("_"))
    return not names.isdisjoint(body) or (bool(parts) and any(n.startswith(parts) or n.endswith(parts) for n in names))


def _is_private(unit: Unit, chunk: Chunk) -> bool:
    is_static = "static" in unit.code[chunk.start : chunk.stop].partition("(")[0].split()
    return unit.path.endswith(UNIT_SUFFIXES) and (is_static or "" in chunk.scope)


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
                if any(_may_name(macro, names) for macro in history):
                    found.add(name)
                    self._search_too(self._holders(name), self._hops[unit])
        return found

    def _direct_users(self, names: set[str]) -> tuple[list[Code], set[str]]:
        """The declarations, and the macros."""
        for name in sorted(names):
            self._follow_into_headers(name)
        words, files = set(map(str.encode, names)), self._index.project.files
        near = [u for u, hops in self._hops.items() if not hops or not words.isdisjoint(files[u.path].words.split())]
        users = [(unit, chunk) for unit in near for chunk in unit.chunks if not names.isdisjoint(unit.words(chunk))]
        return users, self._macros_using(names, near)

    def of(self, edited: list[Code], redefined: set[str]) -> list[Code]:
        """With all that uses these, directly or not, and also through a macro."""
        found, names, latest, macros = dict.fromkeys(edited), set[str](), edited, redefined
        while fresh := ({name for code in latest for name in _offered(*code)} | macros) - names:
            names |= fresh
            for code in latest:
                self._follow_links(*code)
            users, macros = self._direct_users(fresh)
            latest = [code for code in users if code not in found]
            found |= dict.fromkeys(latest)
        return list(found)

    def choosing_types_of(self, kernels: list[Code]) -> Iterator[Code]:
        """The launchers of generic kernels, and the callers of those that are generic themselves."""
        found, names, latest, macros = set(kernels), set[str](), kernels, set[str]()
        while fresh := ({name for code in latest if _is_generic(*code) for name in _names(*code)} | macros) - names:
            names |= fresh
            users, macros = self._direct_users(fresh)
            latest = [code for code in users if code not in found]
            found.update(latest)
            yield from latest


def _handed_over(graph: Calls, launchers: Iterable[Code]) -> tuple[list[Code], list[Call]]:
    """Those that may give a changed kernel a functor or a lambda to run, and their uses of such code."""
    givers, given = [], []
    for unit, chunk in launchers:
        uses = [call for call in graph.callees(unit, chunk) if _can_run_in_a_kernel(call.home, call.callee)]
        if uses or _DEVICE_LAMBDA.search(unit.code, chunk.start, chunk.stop) or "__device__" in unit.words(chunk):
            givers.append((unit, chunk))
            given += uses
    return givers, given


def _add_changes(focus: Focus, index: Index, before: Mapping[str, bytes]) -> None:
    project, graph = index.project, Calls(index)
    earlier, changed, launchers, rebound = set[Unit](), list[Code](), list[Code](), set[str]()
    for path, data in before.items():
        revision = Revision(index, path, data)
        old, new = revision.old, revision.new
        includers = (
            project.includers(path) if path in project.files else [*project.with_includers(project.naming(path))]
        )
        earlier.add(old)
        rebound |= revision.rebound()
        focus.changed.setdefault(path, set())
        if revision.may_alter_any_name():
            focus.whole.update((path, *includers))
            changed += [(unit, chunk) for unit in (old, new) for chunk in unit.chunks]
        if (redefined := revision.redefined()) or revision.edited:
            users = _Users(graph, old, new, includers)
            changed += (found := users.of(revision.edited, redefined))
            launchers += users.choosing_types_of([code for code in found if _is_kernel(*code)])
        if revision.touches_a_suppression():
            focus.whole.add(path)  # only then is it known which of them are unused
    starts = dict.fromkeys(changed)
    givers, given = _handed_over(graph, (code for code in launchers if code not in starts and code[0] not in earlier))
    calls = given + graph.below(starts | dict.fromkeys((call.home, call.callee) for call in given))
    still_called = {(call.home.path, call.callee.names) for call in calls if call.unit not in earlier}
    for unit, chunk in (*changed, *givers):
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
