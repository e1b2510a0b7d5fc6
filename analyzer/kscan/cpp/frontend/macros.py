"""Expand macros in one declaration, and remember where each piece of the result was written."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field, replace
from itertools import chain, repeat

from kscan import limits
from kscan.cpp.frontend.tokens import TOKEN, after_closing, only_words
from kscan.errors import LimitExceeded

SHARE, SHARED = "$share", "$shared"

CONTINUED_LINES = re.compile(r"(?:.*\\[ \t]*\n)*.*")
_DEFINITION = re.compile(r"([^\W\d]\w*)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_MARKERS = "\x01\x02\x03\x04"
_START_OF_NUMBER = re.compile(r"(?<![\w$])\d[\w.']*$")
_OPENING = re.compile(r"\s*\(")
_PLENTY_OF_TOKENS = 30_000
_PLENTY_OF_USES = 3
_NO_NAMES: frozenset[str] = frozenset()


@dataclass(slots=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None
    variadic: bool
    body: tuple[str, ...]
    offset: int
    default: bool = False  # under `#ifndef` of its own name, so that -D overrides it
    usual: bool = True  # defined in a build that passes no flags
    removed: bool = False


def parse_macro(definition: str, offset: int = 0) -> Macro | None:
    match = _DEFINITION.match(definition)
    if match is None:
        return None
    listed = None if match[2] is None else [name.strip() for name in match[2].split(",") if name.strip()]
    variadic = bool(listed and listed[-1].endswith("..."))
    parameters = None if listed is None else tuple(name.rstrip(". ") or "__VA_ARGS__" for name in listed)
    return Macro(match[1], parameters, variadic, tuple(TOKEN.findall(match[3])), offset)


# Text, span in the file, the macros that may not expand it, and whether the user wrote it there.
Token = tuple[str, int, int, frozenset[str], bool]
FindMacro = Callable[[str, int], Macro | None]
PASTED = -2  # in place of an offset, announces a name that `##` made, which no search of the text would find


@dataclass(slots=True)
class Expansion:
    """Expanded text, in pieces: each is copied from the file, or stands for the use of a macro."""

    pieces: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    origins: list[tuple[int, int, bool]] = field(default_factory=list)
    length: int = 0

    def append(self, text: str, lo: int, hi: int, written: bool) -> None:
        self.pieces.append(text)
        origin = (lo, hi, written)
        if written or not self.origins or self.origins[-1] != origin:
            self.starts.append(self.length)
            self.origins.append(origin)
        self.length += len(text)

    def text(self) -> str:
        self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    def span(self, start: int, stop: int) -> tuple[int, int]:
        """Where a range of the expanded text was written."""
        first = bisect_right(self.starts, start) - 1
        lo, hi, written = self.origins[first]
        if written:
            lo += start - self.starts[first]
            if lo + stop - start <= hi:
                return lo, lo + stop - start
        last = bisect_right(self.starts, max(stop - 1, start)) - 1
        last_lo, last_hi, last_written = self.origins[last]
        if last_written:
            last_hi = min(last_hi, last_lo + stop - self.starts[last])
        return min(lo, last_lo), max(hi if not written else lo, last_hi)

    def copied_around(self, offset: int) -> tuple[int, int, int]:
        """The range that was copied from the file with this offset, and how far it moved. Empty in a macro's body."""
        number = bisect_right(self.starts, offset) - 1
        start, (lo, hi, written) = self.starts[number], self.origins[number]
        return (start, start + hi - lo, lo - start) if written else (0, 0, 0)

    def written(self, offset: int) -> bool:
        return self.origins[bisect_right(self.starts, offset) - 1][2]


class _Expander:
    def __init__(self, names: Set[str], find: FindMacro, marker: Callable[[str, int], str], in_full: bool) -> None:
        self.in_full = in_full
        self.names = names
        self.find = find
        self.marker = marker
        self.budget = limits.MACRO_TOKENS
        self.uses: Counter[str] = Counter()
        self.lambdas: list[list[Token]] = []
        self.emitted: set[int] = set()
        self.result = Expansion()

    def expand(self, tokens: list[Token], depth: int) -> list[Token]:
        if depth > limits.MACRO_DEPTH:
            raise LimitExceeded(f"macros nest more than {limits.MACRO_DEPTH} deep")
        done: list[Token] = []
        pending = tokens[::-1]
        while pending:
            token = pending.pop()
            if token[0] not in self.names:
                done.append(token)
                continue
            text, lo, hi, hidden, _ = token
            macro = None if text in hidden else self.find(text, lo)
            arguments: list[list[Token]] = []
            if macro is not None and macro.parameters is not None:
                closing = _take_arguments(pending, macro, arguments)
                macro, hi = (None, hi) if closing is None else (macro, max(hi, closing))
            if macro is None:
                done.append(token)
                continue
            body = self.substitute(
                macro if self.in_full else self.abridged(macro), arguments, (lo, hi, hidden | {text}), depth
            )
            self.budget -= len(body) + 1
            if self.budget < 0:
                raise LimitExceeded(f"macros expand to more than {limits.MACRO_TOKENS:,} tokens")
            pending.extend(reversed(body))
        return done

    def abridged(self, macro: Macro) -> Macro:
        """Nested dispatch macros spell out thousands of launches that differ in a constant; the first ones will do."""
        self.uses[macro.name] += 1
        plenty = limits.MACRO_TOKENS - self.budget > _PLENTY_OF_TOKENS and self.uses[macro.name] > _PLENTY_OF_USES
        if not plenty or ";" not in macro.body or macro.body.count("{") != macro.body.count("}"):
            return macro
        return replace(macro, body=() if "else" in (macro.body[0], macro.body[-1]) else ("{", "}"))

    def substitute(
        self, macro: Macro, arguments: list[list[Token]], use: tuple[int, int, frozenset[str]], depth: int
    ) -> list[Token]:
        raw = dict(zip(macro.parameters or (), chain(arguments, repeat([])), strict=False))
        expanded: dict[str, list[Token]] = {}
        output: list[Token] = []
        body = _without_va_opt(macro, raw)
        previous: list[Token] = []
        for number, text in enumerate(body):
            before = body[number - 1] if number else ""
            if text in ("#", "##"):
                continue
            if before == "#":
                piece: list[Token] = [('""', *use, False)]
            elif text not in raw:
                piece = [(text, *use, False)]
            elif before == "##" or body[number + 1 : number + 2] == ("##",):
                piece = raw[text]
            else:
                if text not in expanded:
                    inner = self.share(self.expand(raw[text], depth + 1))
                    expanded[text] = [(t[0], t[1], t[2], t[3] | use[2], t[4]) if t[0] in use[2] else t for t in inner]
                piece = expanded[text]
            if before == "##" and previous and previous[-1][0] == ",":
                if not piece:
                    output.pop()
            elif before == "##" and previous and piece:
                piece = [(output.pop()[0] + piece[0][0], *use, False), *piece[1:]]
                self.find(piece[0][0], PASTED)
            output.extend(piece)
            if len(output) > self.budget:
                break
            previous = piece or (previous if before == "##" and output[-1:] == previous[-1:] else [])
        return output

    def share(self, argument: list[Token]) -> list[Token]:
        """Stand one token in for a lambda: nested dispatch macros would copy it exponentially."""
        if len(argument) < 16 or argument[0][0] != "[" or argument[-1][0] != "}":
            return argument
        self.lambdas.append(argument)
        return [(f"\0{len(self.lambdas) - 1}", argument[0][1], argument[-1][2], _NO_NAMES, False)]

    def emit(self, tokens: list[Token]) -> None:
        for text, lo, hi, _, written in tokens:
            if text[0] == "\0":
                number = int(text[1:])
                first = number not in self.emitted
                self.emitted.add(number)
                self.result.append(f" {SHARE}({number}, " if first else f" {SHARED}({number}", lo, hi, False)
                self.emit(self.lambdas[number] if first else [])
                self.result.append(") ", lo, hi, False)
            elif text < " ":
                self.result.append(self.marker(text, lo), lo, hi, False)
            else:
                self.result.append(text + " ", lo, hi, written)


def _without_va_opt(macro: Macro, arguments: dict[str, list[Token]]) -> tuple[str, ...]:
    body = macro.body
    while "__VA_OPT__" in body:
        start = body.index("__VA_OPT__")
        stop = body.index(")", start) if ")" in body[start:] else len(body)
        body = body[:start] + (body[start + 2 : stop] if arguments.get("__VA_ARGS__") else ()) + body[stop + 1 :]
    return body


def _take_arguments(pending: list[Token], macro: Macro, arguments: list[list[Token]]) -> int | None:
    """Move a call's arguments off the stack, and return where the call ends."""
    if not pending or pending[-1][0] != "(":
        return None
    depth = 0
    last = len(macro.parameters or ()) if macro.variadic else -1
    arguments.append([])
    for position in range(len(pending) - 2, -1, -1):
        token = pending[position]
        if token[0] == ")" and not depth:
            del pending[position:]
            return token[2]
        if token[0] == "," and not depth and len(arguments) != last:
            arguments.append([])
        else:
            depth += (token[0] == "(") - (token[0] == ")")
            arguments[-1].append(token)
    return None


def _places(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _uses(text: str, names: Set[str], find: FindMacro) -> list[tuple[int, str]]:
    """The offset of each marker, and of each word that is a macro somewhere, in order."""
    spaced = f" {only_words(text)} "
    words = spaced.split()
    macros = {name for name in names & set(words) if find(name, -1)}
    uses, at = [], -1
    for name in filter(macros.__contains__, words):
        at = spaced.index(f" {name} ", at + 1)
        if text[at - 1 : at] not in (".", "'") or not _START_OF_NUMBER.search(text, max(at - 100, 0), at):
            uses.append((at, name))
    return sorted(uses + [(at, marker) for marker in _MARKERS for at in _places(text, marker)])


def expand(
    text: str,
    start: int,
    stop: int,
    names: Set[str],
    find: FindMacro,
    marker: Callable[[str, int], str],
    in_full: bool = False,
) -> Expansion:
    """Expand `text[start:stop]`. Only `names` can be macros. `marker` gives the text for a marker at an offset."""
    expander = _Expander(names, find, marker, in_full)
    copied = start
    for offset, word in _uses(text[start:stop], names, find):
        at = start + offset
        if at < copied:
            continue
        end = at + len(word)
        if word >= " ":
            macro = find(word, at)
            if macro is None:
                continue
            # An object-like macro can end in the name of a function-like one.
            calls = macro.parameters is not None or (macro.body and find(macro.body[-1], at))
            opening = _OPENING.match(text, end, stop) if calls else None
            end = (opening and after_closing(text, opening.end() - 1, stop)) or end
        expander.result.append(text[copied:at] + " ", copied, at, True)
        tokens = [(m[0], m.start(), m.end(), _NO_NAMES, True) for m in TOKEN.finditer(text, at, end)]
        expander.emit(expander.expand(tokens, 0))
        copied = end
    expander.result.append(text[copied:stop], copied, stop, True)
    return expander.result
