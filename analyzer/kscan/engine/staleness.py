"""Which reports a change to the project can have altered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from kscan.cpp.index.lookup import MOST_FILES_FOR_A_GUESS
from kscan.engine.analysis import Analyzer
from kscan.engine.difference import Difference, difference
from kscan.engine.report import FileReport
from kscan.engine.workers import limited
from kscan.errors import LimitExceeded
from kscan.findings import Edit, Related
from kscan.project.digest import Digest, words_of
from kscan.project.nearness import distance
from kscan.project.reads import Reads
from kscan.project.root import PYTHON_SUFFIX, UNIT_SUFFIXES, module_name

_ABSENT = Digest((0, 0, 0), "absent")


class Changes:
    """From `before` to the analyzer's project. At most `comparisons` files are compared with their `old_text`."""

    def __init__(
        self,
        analyzer: Analyzer,
        before: Mapping[str, Digest],
        old_text: Callable[[str], bytes | None],
        comparisons: int,
    ) -> None:
        self._analyzer, self._project = analyzer, analyzer.project
        self._old_text, self._comparisons = old_text, comparisons
        after = self._project.files
        self.files: dict[str, tuple[Digest, Digest]] = {}
        for path in before.keys() | after.keys():
            old, new = before.get(path, _ABSENT), after.get(path, _ABSENT)
            if old is not new and (old.checksum, old.problem) != (new.checksum, new.problem):
                self.files[path] = old, new
        self._differences: dict[str, Difference | None] = {}
        self._held: dict[str, set[str]] = {}

    def alter(self, path: str, reads: Reads, report: Callable[[], FileReport]) -> bool:
        if path.endswith(PYTHON_SUFFIX):
            return any(self._alters_python(changed, reads) for changed in self.files if changed.endswith(PYTHON_SUFFIX))
        if path in self.files or not reads.files.isdisjoint(self._rewired) or self._alter_a_search(reads):
            return True
        if any(name in reads.pasted or name in self._implied for name in self._lendable):
            return True
        for changed, readers in self._edited.items():
            if readers.isdisjoint(reads.files):
                continue
            edit = self._difference(changed)
            if edit is None or not edit.declared.isdisjoint(reads.looked_up):
                return True
            if changed in reads.files and not edit.used.isdisjoint(reads.traced):
                return True
            places = [place for place in _places(report()) if place.path == changed] if edit.moved else []
            if any(first <= place.end_line and place.line <= last for place in places for first, last in edit.moved):
                return True
        return False

    def _alters_python(self, changed: str, reads: Reads) -> bool:
        """It was read, or an import may now find it or miss it, or it holds a name whose users were sought."""
        if changed in reads.files or (_ABSENT in self.files[changed] and module_name(changed) in reads.looked_up):
            return True
        return bool(reads.traced) and not reads.traced.isdisjoint(self._python_words(changed))

    def _python_words(self, path: str) -> set[str]:
        if path not in self._held:
            self._held[path] = set()
            with suppress(OSError):
                if path in self._project.files and not self._project.files[path].problem:
                    self._held[path] = set(map(bytes.decode, words_of(self._project.read(path))))
        return self._held[path]

    @cached_property
    def _lendable(self) -> set[str]:
        """The macros that a header gained or lost. Whether one is lent depends on how many headers define it."""
        headers = (versions for path, versions in self.files.items() if not path.endswith(UNIT_SUFFIXES))
        return {name for old, new in headers for name in set(old.macros).symmetric_difference(new.macros)}

    @cached_property
    def _implied(self) -> set[str]:
        """The words that the models' macros, or -D, can put into any file."""
        index = self._analyzer.cpp.indexes["cuda"]
        macros = filter(None, (*index.fixed_macros.values(), *index.fallback_macros.values()))
        return {token for macro in macros for token in macro.body}

    @cached_property
    def _rewired(self) -> set[str]:
        """The files for which an `#include` or a borrowed macro may now mean something else."""
        project, found = self._project, set[str]()
        for path, (old, new) in self.files.items():
            if old is _ABSENT or new is _ABSENT:
                found.update((path, *project.naming(path)))
            elif (old.includes, old.macros, old.problem) != (new.includes, new.macros, new.problem):
                found.add(path)
        for name in self._lendable:
            found.update(project.words.holders(name))
        return set(project.with_includers(found))

    @cached_property
    def _edited(self) -> dict[str, set[str]]:
        """The other changed files, each with itself and its includers."""
        paths = sorted(path for path in self.files.keys() - self._rewired if not path.endswith(PYTHON_SUFFIX))
        return {path: set(self._project.with_includers([path])) for path in paths}

    def _difference(self, path: str) -> Difference | None:
        if path not in self._differences:
            text = self._old_text(path) if len(self._differences) < self._comparisons else None
            self._differences[path] = None
            if text is not None:
                with suppress(LimitExceeded, RecursionError), limited():
                    self._differences[path] = difference(self._analyzer.cpp.indexes.values(), path, text)
        return self._differences[path]

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        """Each word, with the files that gained or lost it."""
        found = defaultdict(list)
        for path, (old, new) in self.files.items():
            for word in set(old.words.split()).symmetric_difference(new.words.split()):
                found[word.decode()].append(path)
        return dict(found)

    def _alter_a_search(self, reads: Reads) -> bool:
        words = self._words
        if any(not self._project.words.is_common(name, MOST_FILES_FOR_A_GUESS) for name in words.keys() & reads.common):
            return True
        return any(
            not last or distance(origin, path) <= distance(origin, last)
            for name in words.keys() & reads.searched.keys()
            for origin, last in reads.searched[name].items()
            for path in words[name]
        )


def _places(report: FileReport) -> Iterator[Related | Edit]:
    for finding in report.findings:
        yield from finding.related
        yield from finding.fix
        yield from filter(None, [finding.way_in])
    for site in report.sites:
        yield from site.related
