"""Each group: the way from its entry to its expression, its example, its patch and its other places."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from difflib import unified_diff
from functools import cache
from itertools import takewhile
from pathlib import Path
from xml.etree.ElementTree import Element

from kscan.findings import Edit, Finding, Related
from kscan.report import phrases
from kscan.report.html.elements import prose, tag
from kscan.report.model import Report
from kscan.source import SourceText, decode

_ON_THE_WAY = ("entry", "grid", "argument", "launch")
_WIDEST_LINE = 400
_Reader = Callable[[str], SourceText]


def definitions(notes: Iterable[tuple[str, str]]) -> Element:
    rows = [
        (tag("dt", label), tag("dd", *(tag("div", *prose(line)) for line in text.splitlines())))
        for label, text in notes
    ]
    return tag("dl", *(cell for row in rows for cell in row))


def _source(place: Finding | Related) -> Element:
    lines = []
    for number, text in enumerate(place.source.split("\n"), place.line):
        start = place.column - 1 if number == place.line else len(text) - len(text.lstrip())
        end = place.end_column - 1 if number == place.end_line else len(text)
        before, marked, after = text[:start][-_WIDEST_LINE:], text[start:end][:_WIDEST_LINE], text[end:][:_WIDEST_LINE]
        lines.append(tag("span", before, tag("mark", marked), after, data_line=str(number)))
    return tag("pre", *lines)


def _step(place: Finding | Related, words: str) -> Element:
    where = tag("span", f"{place.path}:{place.line}", class_="place")
    return tag("li", tag("div", *prose(words), " ", where), _source(place), class_="fault" * isinstance(place, Finding))


def _way(finding: Finding) -> Element:
    places = [*filter(None, [finding.way_in]), *finding.related]
    on_the_host = finding.type and finding.function in takewhile(
        lambda name: name not in finding.kernels, finding.calls
    )
    roles = _ON_THE_WAY[:1] if on_the_host else _ON_THE_WAY
    before = sorted((p for p in places if p.role in roles), key=lambda p: roles.index(p.role))
    calls = f", and calls {' → '.join(f'`{name}`' for name in finding.calls[1:])}" if finding.calls[1:] else ""
    steps = [
        *(_step(p, f"`{finding.entry}` {p.message}{calls}" if p.role == "entry" else p.message) for p in before),
        _step(finding, finding.label or finding.message),
        *(_step(place, place.message) for place in places if place.role not in roles),
    ]
    return tag("ol", *steps, class_="way")


def _diff(path: str, source: SourceText, edits: Iterable[Edit]) -> list[str]:
    text = source.text
    for edit in sorted(edits, key=lambda edit: (edit.line, edit.column, edit.end_column), reverse=True):
        start, end = source.offset(edit.line, edit.column), source.offset(edit.end_line, edit.end_column)
        text = text[:start] + edit.text + text[end:]
    lines = unified_diff(source.text.splitlines(), text.splitlines(), n=0, lineterm="")
    return [
        f"@@ {path}:{line.split()[1][1:].partition(',')[0]}" if line[0] == "@" else line for line in list(lines)[2:]
    ]


def _patch(group: list[Finding], read: _Reader) -> Iterator[Element]:
    """Left out if the files on disk are not those that were scanned."""
    by_file: defaultdict[str, dict[object, Edit]] = defaultdict(dict)
    with suppress(OSError, IndexError):
        for finding in group:
            if finding.fix and read(finding.path).line(finding.line).split() != finding.source.split("\n")[0].split():
                return
            for edit in finding.fix:
                by_file[edit.path].setdefault((edit.line, edit.column, edit.end_line, edit.end_column), edit)
        lines = [line for path, edits in by_file.items() for line in _diff(path, read(path), edits.values())]
        kinds = {"+": "added", "-": "removed", "@": "place"}
        if lines:
            yield tag("h4", "Patch")
            yield tag("pre", *(tag("span", line[:_WIDEST_LINE], class_=kinds[line[0]]) for line in lines))


def _others(group: list[Finding]) -> Iterator[Element]:
    if len(group) > 1:
        yield tag("h4", "Also at")
        rows = (tag("li", tag("span", f"{f.path}:{f.line}", class_="place"), " ", *prose(f.message)) for f in group[1:])
        yield tag("ul", *rows)


def _summary(report: Report, group: list[Finding], rank: int) -> Element:
    first = group[0]
    verdict, threshold = report.verdict(first), first.witness.threshold if first.witness else ""
    facts = [f"{first.path}:{first.line}", first.rule, verdict.outcome if verdict else f"{first.confidence} confidence"]
    return tag(
        "summary",
        tag("span", str(rank), class_="rank"),
        tag("span", phrases.HARMS[first.harm], class_=f"badge {first.harm}"),
        tag(
            "span",
            tag("b", *prose(phrases.cause(group) or first.message)),
            tag("span", " · ".join(facts + [f"fails when {threshold}"] * bool(threshold)), class_="place"),
            class_="title",
        ),
    )


def listed(report: Report) -> Iterator[Element]:
    read = cache(lambda path: SourceText(decode(Path(path).read_bytes())))
    for rank, group in enumerate(report.shown(), 1):
        first = group[0]
        facets = dict.fromkeys((f.harm, f.confidence, f.rule, f.path.lower()) for f in group)
        body = tag(
            "div",
            *([tag("p", *prose(first.message))] if len(group) > 1 else []),
            _way(first),
            definitions(phrases.notes(report, first)),
            *_patch(group, read),
            *_others(group),
        )
        opened = {"open": ""} if rank == 1 else {}
        summary = _summary(report, group, rank)
        yield tag(
            "details", summary, body, id=f"group-{rank}", class_="group", data_facets=json.dumps(list(facets)), **opened
        )
