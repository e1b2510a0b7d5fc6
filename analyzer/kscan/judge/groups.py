"""Put the findings that one patch cures into one group.

The findings of one macro, or else of one function, are a *part*. Parts that share a *cause*, such as a narrow field
or an edit, form a group, and their copies join it. Nothing is joined at second hand, or a tree's shared fields would
chain all of it together. Findings of low confidence join a group but never make one, so hiding them changes no group.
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


_Part = list[Finding]
_Causes = dict[str, list[_Cause]]  # by the id of a finding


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


def _copies(parts: Sequence[_Part]) -> dict[int, set[int]]:
    """For each part, those in which most of the faulty lines are the same."""
    lines = [{(f.rule, _line(f)) for f in part if f.source and not _macro(f)} for part in parts]
    holders = defaultdict(list)
    for number, own in enumerate(lines):
        for line in own:
            holders[line].append(number)
    shared = Counter(pair for held in holders.values() if len(held) <= _MOST_COPIES for pair in combinations(held, 2))
    found = defaultdict(set)
    for (one, other), count in shared.items():
        a, b = parts[one][0], parts[other][0]
        akin = a.path == b.path or a.function == b.function or count > _SHARED_BY_CHANCE
        if akin and 2 * count >= max(len(lines[one]), len(lines[other])):
            found[one].add(other)
            found[other].add(one)
    return found


def _by_cause(parts: Sequence[_Part], causes: _Causes) -> list[list[int]]:
    """Each part goes to one cause, the most widely shared first."""
    sharing: defaultdict[_Key, dict[int, None]] = defaultdict(dict)
    for number, part in enumerate(parts):
        for cause in (cause for finding in part for cause in causes[finding.id]):
            sharing[cause.key][number] = None
    left, found = set(range(len(parts))), []
    for numbers in sorted(sharing.values(), key=len, reverse=True):
        if core := [number for number in numbers if number in left]:
            left.difference_update(core)
            found.append(core)
    return sorted(found)


def _groups(ranked: Sequence[Finding], causes: _Causes) -> list[list[Finding]]:
    by_place: defaultdict[object, _Part] = defaultdict(list)
    for finding in ranked:
        by_place[_macro(finding) or _function(finding)].append(finding)
    parts = list(by_place.values())
    copies = _copies(parts)
    found: list[list[Finding]] = []
    originals: dict[int, int] = {}  # the parts that began a group, with its number
    for core in _by_cause(parts, causes):
        alike = Counter(group for part in core for group in {originals[c] for c in copies[part] if c in originals})
        group = min((group for group, count in alike.items() if 2 * count >= len(core)), default=len(found))
        if group == len(found):
            found.append([])
            originals |= dict.fromkeys(core, group)
        found[group] += (finding for part in core for finding in parts[part])
    return found


def _words(members: list[Finding], causes: _Causes) -> str:
    """The cause that most of their functions share, or else the first one's own."""
    functions: defaultdict[_Key, set[_Cause]] = defaultdict(set)
    for member in members:
        functions[_function(member)].update(cause for cause in causes[member.id] if cause.words)
    shared = Counter(cause for own in functions.values() for cause in own)
    by_finding = Counter(cause for member in members for cause in set(causes[member.id]))
    common = [cause for cause in shared if 2 * by_finding[cause] > len(members) or shared[cause] > 1]
    own = next(cause for cause in reversed(causes[members[0].id]) if cause.words)
    cause = min(common, key=lambda cause: (-shared[cause], cause.strength, cause.words), default=own)
    others = len(functions) - shared[cause]
    return cause.words + (f", and the same in {others} more function{'s' * (others > 1)}" if others else "")


def grouped(ranked: Sequence[Finding]) -> list[Finding]:
    """In the same order, with `group` and `cause` filled in. A group has the id of its first finding."""
    causes = {finding.id: _causes(finding) for finding in ranked}
    position = {finding.id: number for number, finding in enumerate(ranked)}
    groups = _groups([finding for finding in ranked if finding.confidence != "low"], causes)
    owners = {cause.key: group for group in reversed(groups) for member in group for cause in causes[member.id]}
    alone: list[Finding] = []
    for finding in (finding for finding in ranked if finding.confidence == "low"):
        next((owners[cause.key] for cause in causes[finding.id] if cause.key in owners), alone).append(finding)
    found: dict[str, Finding] = {}
    for group in (*groups, *_groups(alone, causes)):
        group.sort(key=lambda member: position[member.id])
        words = _words([f for f in group if f.confidence != "low"] or group, causes) if len(group) > 1 else ""
        found |= {member.id: replace(member, group=group[0].id, cause=words) for member in group}
    return [found[finding.id] for finding in ranked]
