"""Which files use a word.

A long scan lists the files of every word once. A short one asks each file's Bloom filter, which the cache keeps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import compress, islice
from zlib import crc32

from kscan.project.digest import Digest

_SEARCHES_BEFORE_INVERTING = 1500  # listing the files of every word costs about this many searches for one
_FILTER_BYTES = 1024
_MASKS = [1 << (n & 7) | 1 << (n >> 3 & 7) for n in range(256)]  # a word sets two bits of one byte


def _filter(words: bytes) -> bytes:
    bits = bytearray(_FILTER_BYTES)
    for code in map(crc32, words.split()):
        bits[code % _FILTER_BYTES] |= _MASKS[code >> 24]
    return bytes(bits)


@cache
def _has_bits(mask: int) -> bytes:
    return bytes(byte & mask == mask for byte in range(256))


class Words:
    """Lists of files keep the order of `files`."""

    def __init__(self, files: Mapping[str, Digest]) -> None:
        self._files = files
        self._holders: dict[bytes, tuple[str, ...]] = {}
        self._searches = 0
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
            self._holders[word] = tuple(self._verified(word, self._candidates(word)))
        return self._holders.get(word, ())

    def holders_among(self, name: str, ranks: Mapping[str, int]) -> list[str]:
        """In the order of `ranks`."""
        word = name.encode()
        known = self._holders.get(word, () if self._inverted else None)
        if known is None:
            found = self._verified(word, filter(ranks.__contains__, self._candidates(word)))
        elif len(known) > 16 * len(ranks):
            found = self._verified(word, ranks)
        else:
            found = filter(ranks.__contains__, known)
        return sorted(found, key=ranks.__getitem__)

    def is_common(self, name: str, most: int) -> bool:
        """Whether more than `most` files use a name, which shows early."""
        word = name.encode()
        if word in self._holders or self._inverted:
            return len(self.holders(name)) > most
        return next(islice(self._verified(word, self._candidates(word)), most, None), None) is not None

    @cached_property
    def _filters(self) -> bytes:
        """End to end, so that one slice takes the same byte from each."""
        for summary in self._files.values():
            summary.word_filter = summary.word_filter or _filter(summary.words)
        return b"".join([summary.word_filter for summary in self._files.values()])

    def _candidates(self, word: bytes) -> Iterator[str]:
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INVERTING:
            self.invert()
        code = crc32(word)
        column = self._filters[code % _FILTER_BYTES :: _FILTER_BYTES]
        return compress(self._files, column.translate(_has_bits(_MASKS[code >> 24])))

    def _verified(self, word: bytes, paths: Iterable[str]) -> Iterator[str]:
        needle, files = b" %b " % word, self._files
        return (path for path in paths if needle in files[path].words)
