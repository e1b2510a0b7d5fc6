"""Split a file into its top-level declarations without parsing it.

Most of a project is only ever searched for one name, so each chunk is indexed under the names it
may declare, and is expanded and parsed when one of them is asked for. A syntax error also stays
inside its chunk.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from kscan.cpp.frontend.directives import BLANK
from kscan.cpp.frontend.tokens import WORD, after_closing

Kind = Literal["function", "record", "declaration", "invocation"]

_STOP = re.compile(r"[;{}(]")
_START = re.compile(f"[^{BLANK};]")
_NAMESPACE = re.compile(r'(?:\bnamespace\b([\w:\s]*)(?:__attribute__.*)?|\bextern\s*""\s*)$', re.DOTALL)
_RECORD = re.compile(r"\b(struct|class|union|enum)\b")
_ANGLES = re.compile(r"<[^<>]*>")
_CALLED = re.compile(r"([\w$]+)\s*\(")
_DECLARED = re.compile(r"([^\W\d]\w*)\s*(?:[=;,\[{(]|$)")
_ALSO_DECLARED = re.compile(r",\s*([^\W\d]\w*)\s*=(?!=)")
_MACRO_HEAD = re.compile(r"(?:[A-Z_][A-Z0-9_]*\s+)*[^\W\d]\w*\s*")
_ATTRIBUTE = re.compile(r"\b(?:__\w+|alignas|[A-Z][A-Z0-9_]+)\s*\(\)")
_INITIALIZED = re.compile(r"(?<![=!<>+\-*/%&|^])=(?!=)")
_TAKES_BODY = re.compile(r"\s*(?:[{(:]|->|const\b|noexcept\b)")
_GOES_ON = re.compile(r"\s*[,{]")
_QUALIFIER = re.compile(r"\b\w+::")
_TYPEDEF_NAME = re.compile(r"\(\s*\*\s*(\w+)\s*\)")


@dataclass(eq=False, slots=True)
class Chunk:
    start: int
    stop: int
    kind: Kind
    names: tuple[str, ...]  # may hold more than the chunk declares
    scope: tuple[str, ...]  # "" is an anonymous namespace


def _without_angles(head: str) -> str:
    for _ in range(8):
        head, count = _ANGLES.subn(" ", head)
        if not count:
            break
    return head


def _declared(head: str) -> list[str]:
    first, _, rest = head.partition("=")
    return _DECLARED.findall(first) + _ALSO_DECLARED.findall(rest)


def _offered_to_a_macro(call: str) -> list[str]:
    """Its own name, and the words that it may declare."""
    words = WORD.findall(_QUALIFIER.sub(" ", call))
    return words[:1] if words[:1] == ["static_assert"] else words


class Splitter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.chunks: list[Chunk] = []
        self.scopes: list[tuple[str, ...]] = [()]

    def add(self, start: int, stop: int | None, kind: Kind, names: list[str]) -> int:
        end = stop or len(self.text)
        self.chunks.append(Chunk(start, end, kind, tuple(dict.fromkeys(names)), self.scopes[-1]))
        return end

    def next_chunk(self, start: int) -> int:
        """Read one chunk or namespace bracket, and return where it ends."""
        text, size = self.text, len(self.text)
        head, position = "", start  # the text so far, with brackets emptied
        kind: Kind = "declaration"
        names: list[str] = []
        while match := _STOP.search(text, position):
            at, character = match.start(), match[0]
            head += text[position:at]
            if character == "}":
                if len(self.scopes) > 1:
                    self.scopes.pop()
                return at + 1
            if character == ";":
                if head.lstrip().startswith("typedef"):
                    names += _TYPEDEF_NAME.findall(text, start, at)
                plain = _without_angles(head)
                return self.add(start, at + 1, kind, names + _declared(plain))
            if character == "{" and (opened := _NAMESPACE.search(head)):
                inner = () if opened[1] is None else tuple(WORD.findall(opened[1])) or ("",)
                self.scopes.append(self.scopes[-1] + inner)
                return at + 1
            end = after_closing(text, at, size)
            if end is None:
                return self.add(start, None, "function", _CALLED.findall(head + "("))
            if character == "(" and _MACRO_HEAD.fullmatch(head):
                if not _TAKES_BODY.match(text, end) and not head.startswith("__"):
                    return self.add(start, end, "invocation", names + _offered_to_a_macro(text[start:end]))
                names += WORD.findall(text, start, end)
            elif character == "{" and kind == "declaration":
                plain = _without_angles(head)
                record = _RECORD.search(plain)
                if record and "(" not in _ATTRIBUTE.sub("", plain):
                    kind = "record"
                    names += WORD.findall(plain[record.end() :].partition(":")[0])
                    names += WORD.findall(text, at, end) if record[1] == "enum" else []
                elif "(" in plain and not _INITIALIZED.search(plain.partition("operator")[0]):
                    if not _GOES_ON.match(text, end):
                        return self.add(start, end, "function", names + _CALLED.findall(plain))
                elif "(" in head and ")" not in plain and "=" not in plain:
                    return self.add(start, end, "function", _CALLED.findall(head))
            head += "()" if character == "(" else "{}"
            position = end
            if len(head) > 20_000:
                break
        return max(position, start + 1) if match else size


def outline(text: str) -> list[Chunk]:
    splitter = Splitter(text)
    position = 0
    while match := _START.search(text, position):
        position = splitter.next_chunk(match.start())
    return splitter.chunks
