"""Apply a file's preprocessor directives for one target, keeping every offset.

A branch that the target rules out is blanked. Where the build decides, all branches are kept if
each is a run of whole statements, and a marker character stands for each directive. Otherwise one
branch has to do: that of the usual toolkit, or else the same one throughout the file, chosen to keep
the most code.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kscan import limits
from kscan.cpp.frontend.conditions import decide, normalize, usual_version
from kscan.cpp.frontend.macros import Macro, parse_macro
from kscan.cpp.frontend.tokens import WORD, as_bytes, as_text
from kscan.errors import LimitExceeded

IF, ELIF, ELSE, ENDIF = "\x01", "\x02", "\x03", "\x04"
BLANK = " \t\n" + IF + ELIF + ELSE + ENDIF

_SPACED_CHEVRONS = re.compile(r"<(?<!operator<)(?: < ?|< )<")  # as some formatters write a launch
_DIRECTIVE = re.compile(r"#[ \t]*(\w*)([^\n]*)")
_DECLARES = re.compile(r"__global__|__kernel|\btemplate\b|\bnamespace\b")
_LABEL = re.compile(r"\b(?:case\b[^;{}?]*|default|public|private|protected)\s*:$")
_IN_LOOP_HEAD = re.compile(r"\bfor\s*\([^(){}]*$")
_CONTINUES = re.compile(r"\s*(?:else\b|[,;:?.<>=+|)])")


@dataclass
class _Branch:
    condition: str  # empty for `#else`
    directive: int
    start: int
    verdict: bool | None
    usual: bool  # the verdict if every open macro is undefined
    in_usual_toolkit: bool | None
    stop: int = 0


@dataclass
class Preprocessed:
    text: str
    macros: dict[str, list[Macro]] = field(default_factory=dict)
    markers: dict[int, str] = field(default_factory=dict)  # the condition at each `#if` and `#elif` marker
    regions: list[tuple[int, int, str, bool]] = field(default_factory=list)  # where a build flag has a value
    target_ranges: list[tuple[int, int]] = field(default_factory=list)  # where the other target may differ
    consulted: dict[str, str | None] = field(default_factory=dict)  # the given defines that conditions asked for


class _Pass:
    def __init__(self, masked: str, defines: Mapping[str, str], target_macros: Collection[str]) -> None:
        self.masked = masked
        self.defines = defines
        self.target_macros = target_macros
        self.text = bytearray(as_bytes(masked))
        self.result = Preprocessed("")
        self.open: list[list[_Branch]] = []
        self.undecided: list[tuple[list[_Branch], int]] = []
        self.usually: dict[str, str] = {}
        self.known: dict[str, str | None] = {}

    def given(self, name: str) -> str | None:
        value = self.result.consulted[name] = self.defines.get(name)
        return value

    def lookup(self, name: str) -> str | None:
        return self.known[name] if name in self.known else self.given(name)

    def usual_lookup(self, name: str) -> str:
        return self.usually[name] if name in self.usually else usual_version(self.given(name) or "")

    def lookup_in_usual_toolkit(self, name: str) -> str | None:
        body = self.lookup(name)
        return body and usual_version(body)

    def blank(self, start: int, stop: int) -> None:
        self.text[start:stop] = b" " * (stop - start)

    def directive(self, start: int, stop: int, name: str, rest: str) -> None:
        self.blank(start, stop)
        if name in ("if", "ifdef", "ifndef"):
            if len(self.open) > limits.NESTING:
                raise LimitExceeded(f"`#if` nests more than {limits.NESTING} deep")
            self.open.append([])
            self.branch({"ifdef": f"defined({rest})", "ifndef": f"!defined({rest})"}.get(name, rest), start, stop)
        elif name in ("elif", "else") and self.open:
            self.open[-1][-1].stop = start
            self.branch(rest if name == "elif" else "", start, stop)
        elif name == "endif" and self.open:
            self.open[-1][-1].stop = start
            self.close(self.open.pop(), start)
        elif name in ("define", "undef") and all(group[-1].verdict is not False for group in self.open):
            self.define(name, rest, start)

    def branch(self, condition: str, start: int, stop: int) -> None:
        group = self.open[-1]
        verdict = decide(condition, self.lookup) if condition else True
        usual = verdict if verdict is not None else decide(condition, self.usual_lookup)
        if any(earlier.verdict for earlier in group):
            verdict = False
        usual = usual is not False and not any(earlier.usual for earlier in group)
        in_toolkit = verdict if verdict is not None else decide(condition, self.lookup_in_usual_toolkit)
        group.append(_Branch(condition, start, stop, verdict, usual, in_toolkit))

    def define(self, directive: str, rest: str, start: int) -> None:
        macro = parse_macro(rest, start)
        if macro is None:
            return
        guard = self.open[-1][-1] if self.open else None
        if guard and normalize(guard.condition) == (f"defined({macro.name})", False):
            if not macro.body and guard.verdict is None:
                guard.verdict = True  # an include guard
            macro.default = True
        certain = all(branch.verdict is not None for group in self.open for branch in group)
        macro.usual = all(group[-1].usual for group in self.open)
        macro.removed = directive == "undef"
        self.result.macros.setdefault(macro.name, []).append(macro)
        body = "" if macro.removed else " ".join(macro.body) or "1"
        self.known[macro.name] = body if certain else None
        if macro.usual:
            self.usually[macro.name] = body

    def close(self, group: list[_Branch], end: int) -> None:
        if any(word in self.target_macros for branch in group for word in WORD.findall(branch.condition)):
            self.result.target_ranges.append((group[0].directive, end))
        for branch in group:
            if branch.verdict is False:
                self.blank(branch.start, branch.stop)
        live = [branch for branch in group if branch.verdict is not False]
        if live and live[0].verdict is None:
            self.undecided.append((live, end))

    def body(self, branch: _Branch) -> str:
        return self.text[branch.start : branch.stop].decode().strip(BLANK)

    def form(self, live: list[_Branch], end: int) -> Literal["empty", "statements", "declarations", "tangled"]:
        bodies = [self.body(branch) for branch in live]
        if not any(bodies):
            return "empty"
        if any(body.count("{") != body.count("}") or body.count("(") != body.count(")") for body in bodies):
            return "tangled"
        before = self.text[max(live[0].directive - 4000, 0) : live[0].directive].decode().rstrip(BLANK)[-300:]
        starts_statement = before[-1:] in ";{}" or _LABEL.search(before)
        whole = all(not body or (body[-1] in ";}" and not _CONTINUES.match(body)) for body in bodies)
        goes_on = self.text[end : end + 400].decode().lstrip(BLANK).startswith("else")
        if starts_statement and whole and not goes_on and not _IN_LOOP_HEAD.search(before):
            return "statements"
        return "declarations" if any(_DECLARES.search(body) and "}" in body for body in bodies) else "tangled"

    def settle(self) -> None:
        """Inner groups come first, so that an outer one is judged on what is left of them."""
        weight: Counter[tuple[str, bool]] = Counter()
        last_tangled = -1
        for live, end in self.undecided:
            if last_tangled < live[0].directive and self.form(live, end) == "tangled":
                last_tangled = end
                key, sense = normalize(live[0].condition)
                weight[key, sense] += len(self.body(live[0]))
                weight[key, not sense] += max((len(self.body(branch)) for branch in live[1:]), default=0)
        for live, end in self.undecided:
            form = self.form(live, end)
            if form == "statements":
                self.mark(live, end)
            elif form == "declarations":
                self.record(live)
            elif form == "tangled":
                key, sense = normalize(live[0].condition)
                first = (weight[key, sense], sense) > (weight[key, not sense], not sense)
                kept = live[:1] if first else live[1:][-1:]
                if live[0].in_usual_toolkit is not None:
                    kept = [branch for branch in live if branch.usual]
                for branch in live:
                    if branch not in kept:
                        self.blank(branch.start, branch.stop)
                self.record(live)

    def mark(self, live: list[_Branch], end: int) -> None:
        for number, branch in enumerate(live):
            self.text[branch.directive] = ord(IF if not number else ELSE if branch.verdict else ELIF)
            self.result.markers[branch.directive] = branch.condition
        self.text[end] = ord(ENDIF)
        self.record(live)

    def record(self, live: list[_Branch]) -> None:
        for number, branch in enumerate(live):
            for earlier in live[: number + 1]:
                if earlier.verdict is None:
                    key, sense = normalize(earlier.condition)
                    self.result.regions.append((branch.start, branch.stop, key, sense == (earlier is branch)))


def preprocess(masked: str, defines: Mapping[str, str], target_macros: Collection[str]) -> Preprocessed:
    """`defines` holds the macros whose state is known, with "" for those that are undefined."""
    if "\n<<<<<<< " in "\n" + masked:
        raise LimitExceeded("it holds merge-conflict markers")
    masked = _SPACED_CHEVRONS.sub(lambda match: "<<<".ljust(len(match[0])), masked)
    state = _Pass(masked, defines, target_macros)
    for match in _DIRECTIVE.finditer(masked):
        start, stop = match.span()
        if not masked[masked.rfind("\n", 0, start) + 1 : start].strip(" \t"):
            state.directive(start, stop, match[1], match[2].strip())
    state.settle()
    state.result.text = as_text(state.text, masked)
    return state.result
