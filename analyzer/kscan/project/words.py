"""Which files use a word."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from kscan.project.digest import Digest

_SEARCHES_BEFORE_INVERTING = 50  # listing the files of every word costs about this many searches for one


class Words:
    """Lists of files keep the order of `files`."""

    def __init__(self, files: Mapping[str, Digest]) -> None:
        self._files = files
        self._holders: dict[bytes, tuple[str, ...]] = {}
        self._inverted = False

    def invert(self) -> None:
        if not self._inverted:
            holders = defaultdict(list)
            for path, summary in self._files.items():
                for word in summary.words.split():
                    holders[word].append(path)
            self._holders, self._inverted = {word: tuple(paths) for word, paths in holders.items()}, True

    def holders(self, name: str) -> tuple[str, ...]:
        word = name.encode()
        if word not in self._holders and not self._inverted:
            if len(self._holders) < _SEARCHES_BEFORE_INVERTING:
                self._holders[word] = tuple(self._search(word, self._files))
            else:
                self.invert()
        return self._holders.get(word, ())

    def holders_among(self, name: str, ranks: Mapping[str, int]) -> list[str]:
        """In the order of `ranks`."""
        word = name.encode()
        known = self._holders.get(word, () if self._inverted else None)
        if known is None or len(known) > 8 * len(ranks):
            return self._search(word, ranks)
        return sorted(filter(ranks.__contains__, known), key=ranks.__getitem__)

    def _search(self, word: bytes, paths: Iterable[str]) -> list[str]:
        needle, files = b" %b " % word, self._files
        return [path for path in paths if needle in files[path].words]
