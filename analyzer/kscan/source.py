"""The text of one source file, and positions in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

_LONE_RETURN = re.compile(r"\r(?!\n)")
_IN_NO_NAME = re.compile(r"[^\x00-\x7f\w]")


def decode(data: bytes) -> str:
    """Drop a byte-order mark, and keep bytes that are not UTF-8 so that they can be written back."""
    return data.decode("utf-8-sig", "surrogateescape")


def with_line_feeds(text: str) -> str:
    """The same text, with a line feed for each lone carriage return."""
    return _LONE_RETURN.sub("\n", text) if "\r" in text else text


def without_foreign_signs(text: str) -> str:
    """With a space for each character that is neither ASCII nor fit for a name."""
    return text if text.isascii() else _IN_NO_NAME.sub(" ", text)


class SourceText:
    """Lines and columns start at 1, and columns count characters."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in with_line_feeds(self.text).split("\n"))]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        return self._line_starts[line - 1] + column - 1

    def line(self, number: int) -> str:
        return self.text[self._line_starts[number - 1] : self._line_starts[number] - 1].rstrip("\r")
