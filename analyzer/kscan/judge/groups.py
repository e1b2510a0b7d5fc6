"""Put the findings that one patch cures into one group.

Each finding has a few *causes*: the macro that it comes from, the narrow fields that it reads, the edits of its fix,
the function whose arithmetic or launch it is. Findings that share a cause are joined, and so are functions that are
copies of each other. Those of low confidence join a group but never link two, so hiding them changes no group.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from kscan.findings import Finding, Related

_WORD = re.compile(r"[A-Za-z_]\w*")
_MACRO_USE = re.compile(r"([A-Z][A-Z0-9_]+)\s*\(")
_BUILT_IN = re.compile(r"(?:const |unsigned |signed |std::)*(?:u?int(?:32_t)?|unsigned)?")
_SHARED_BY_CHANCE = 2  # lines that functions in different files may have in common without being copies
_MOST_COPIES = 64  # a line in more functions than this is an idiom
_Key = tuple[object, ...]


class _Cause(NamedTuple):
    strength: int  # the lowest one that members share names their group
    key: _Key
    words: str


def _is_launch(finding: Finding) -> bool:
    return finding.witness is not None and not finding.type


def _marked(place: Finding | Related) -> str:
    text = place.source[place.column - 1 :]
    return text[: place.end_column - place.column] if place.line == place.end_line else text


def _macro(finding: Finding) -> str:
    """The finding marks the macro's use, and its message quotes an expansion that is not written there."""
    use, source = _MACRO_USE.match(_marked(finding)), "".join(finding.source.split())
    if not use or _is_launch(finding) or finding.source.count("\n") < finding.end_line - finding.line:
        return ""
    quotes = {*re.findall("`([^`]*)`", finding.message)} - {finding.type, "int"}
    return use[1] if any("".join(quote.split()).removesuffix("...") not in source for quote in quotes) else ""


def _declarations(finding: Finding) -> Iterator[_Cause]:
    for place in finding.related:
        if place.role == "declaration" and not (place.path == finding.path and finding.function_line <= place.line):
            type_ = " ".join(place.source[: place.column - 1].split())
            if _WORD.fullmatch(type_) and not _BUILT_IN.fullmatch(type_):
                yield _Cause(0, (place.path, type_), f"the 32-bit type `{type_}` of the fields in {place.path}")
            else:
                yield _Cause(1, (place.path, place.line), f"the declaration at {place.path}:{place.line}")


def _function(finding: Finding) -> _Key:
    """Its launches are one matter, its arithmetic another, and a rule with no threshold a third."""
    return finding.path, finding.function_line, _is_launch(finding) or (finding.witness is None and finding.rule)


def _causes(finding: Finding) -> list[_Cause]:
    if macro := _macro(finding):
        return [_Cause(0, (macro,), f"the macro `{macro}`")]
    if _is_launch(finding):
        grids = [place for place in finding.related if place.role == "grid"][:1]
        return [
            *(_Cause(1, ("grid", grid.path, grid.line), f"the grid at {grid.path}:{grid.line}") for grid in grids),
            *(
                _Cause(2, (posixpath.dirname(finding.path), finding.message), f"the launches of `{kernel}`")
                for kernel in finding.kernels[:1]
            ),
            _Cause(3, _function(finding), f"the launches in `{finding.function}`"),
        ]
    what = "32-bit sizes and offsets" if finding.witness else "same mistake"
    edits = () if finding.confidence == "low" else finding.fix  # a hidden one's are not always planned
    return [
        *_declarations(finding),
        _Cause(3, _function(finding), f"the {what} in `{finding.function}`"),
        *(_Cause(4, ("edit", edit.path, edit.line, edit.column), "") for edit in edits),
    ]


def _line(finding: Finding) -> str:
    grids = [place for place in finding.related if place.role == "grid"] if _is_launch(finding) else []
    return "".join((grids[0] if grids else finding).source.split())


def _copies(findings: Sequence[Finding]) -> Iterator[tuple[Finding, Finding]]:
    """One finding from each of two functions in which most of the faulty lines are the same."""
    lines = defaultdict(set)
    first: dict[_Key, Finding] = {}
    holders: defaultdict[object, dict[_Key, None]] = defaultdict(dict)
    for finding in findings:
        if finding.source and not _macro(finding):
            function, line = _function(finding), (finding.rule, _line(finding))
            lines[function].add(line)
            first.setdefault(function, finding)
            holders[line][function] = None
    shared = Counter(
        frozenset(pair) for held in holders.values() if len(held) <= _MOST_COPIES for pair in combinations(held, 2)
    )
    for (one, other), count in shared.items():
        a, b = first[one], first[other]
        akin = a.path == b.path or a.function == b.function or count > _SHARED_BY_CHANCE
        if akin and 2 * count >= max(len(lines[one]), len(lines[other])):
            yield a, b


def _words(members: list[Finding], causes: dict[str, list[_Cause]]) -> str:
    shared = Counter(cause for member in members for cause in set(causes[member.id]) if cause.words)
    cause = min(shared, key=lambda cause: (2 * shared[cause] <= len(members), cause.strength, cause.words))
    if shared[cause] * 2 <= len(members):
        cause = next(cause for cause in reversed(causes[members[0].id]) if cause.words)
    others = len({_function(member) for member in members if cause not in causes[member.id]})
    return cause.words + (f", and the same in {others} more function{'s' * (others > 1)}" if others else "")


def grouped(ranked: Sequence[Finding]) -> list[Finding]:
    """In the same order, with `group` and `cause` filled in. A group has the id of its first finding."""
    causes = {finding.id: _causes(finding) for finding in ranked}
    position = {finding.id: number for number, finding in enumerate(ranked)}
    leaders = list(range(len(ranked)))

    def leader(finding: Finding) -> int:
        number = position[finding.id]
        while leaders[number] != number:
            number = leaders[number]
        return number

    def join(a: Finding, b: Finding) -> None:
        low, high = sorted((leader(a), leader(b)))
        leaders[high] = low

    owners: dict[_Key, Finding] = {}
    for finding in ranked:
        known = [owners[cause.key] for cause in causes[finding.id] if cause.key in owners]
        for other in known[: 1 if finding.confidence == "low" else None]:
            join(finding, other)
        for cause in causes[finding.id]:
            owners.setdefault(cause.key, finding)
    for a, b in _copies([finding for finding in ranked if finding.confidence != "low"]):
        join(a, b)
    members = defaultdict(list)
    for finding in ranked:
        members[leader(finding)].append(finding)
    words = {
        number: _words([member for member in group if member.confidence != "low"] or group, causes)
        for number, group in members.items()
        if len(group) > 1
    }
    return [replace(f, group=ranked[leader(f)].id, cause=words.get(leader(f), "")) for f in ranked]
