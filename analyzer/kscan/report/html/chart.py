"""The entries, by the memory of the smallest input that was found to fail."""

from __future__ import annotations

from collections.abc import Iterator
from math import log2
from typing import NamedTuple
from xml.etree.ElementTree import Element

from kscan.findings import Finding
from kscan.report import phrases
from kscan.report.html.elements import tag
from kscan.report.model import Report

_OPEN_ROWS = 12
_LEFT, _RIGHT = 18, 38  # the ends of the scale, as powers of two
_TICKS = (20, 25, 30, 35)


class _Failure(NamedTuple):
    is_odd: bool
    bytes: int
    rank: int
    finding: Finding


def _first_failures(report: Report) -> list[_Failure]:
    """An odd shape counts only for an entry that nothing else breaks."""
    found: dict[str, _Failure] = {}
    for rank, group in enumerate(report.shown(), 1):
        for finding in group:
            if finding.entry and finding.witness and finding.witness.bytes:
                failure = _Failure(finding.witness.rarity in ("odd", None), finding.witness.bytes, rank, finding)
                found[finding.entry] = min(found.get(finding.entry, failure), failure, key=lambda each: each[:3])
    return sorted(found.values(), key=lambda each: each[:3])


def _share(power: float) -> str:
    return f"{min(max((power - _LEFT) / (_RIGHT - _LEFT), 0.01), 1):.1%}"


def _row(failure: _Failure) -> Element:
    finding = failure.finding
    bar = tag("div", class_=f"bar {finding.harm}", style=f"width:{_share(log2(failure.bytes))}")
    return tag(
        "tr",
        tag("th", tag("a", finding.entry, href=f"#group-{failure.rank}", title=finding.entry), scope="row"),
        tag("td", bar, class_="track"),
        tag("td", phrases.size(failure.bytes), class_="number"),
        tag("td", phrases.HARMS[finding.harm] + ", odd shape" * failure.is_odd),
    )


def _table(failures: list[_Failure]) -> Element:
    ticks = (tag("span", phrases.size(2**power), style=f"left:{_share(power)}") for power in _TICKS)
    head = tag(
        "tr",
        tag("th", "entry"),
        tag("td", *ticks, class_="scale"),
        tag("th", "memory", class_="number"),
        tag("th", "harm"),
    )
    return tag("table", tag("thead", head), tag("tbody", *map(_row, failures)), class_="chart")


def section(report: Report) -> Iterator[Element]:
    if not (failures := _first_failures(report)):
        return
    yield tag("h2", "Where each entry first fails")
    yield _table(failures[:_OPEN_ROWS])
    if rest := failures[_OPEN_ROWS:]:
        yield tag("details", tag("summary", f"{len(rest):,} more"), _table(rest), class_="more")
