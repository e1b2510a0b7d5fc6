"""The words for `--safe-sizes`, and its text format."""

from __future__ import annotations

from collections import Counter

from click import style

from kscan.findings import EntrySizes, Limit
from kscan.report import phrases
from kscan.report.escape import one_line, printable
from kscan.report.model import Report

ASSUMPTIONS = "Tensors are taken to be contiguous. Calls into libraries, such as cuBLAS, are not covered."
_COLORS = {"safe": "green", "undecided": "yellow", "fault": "red", "refused": "cyan"}
_BEYOND = {
    "fault": "past which it fails",
    "undecided": "past which it is undecided",
    "refused": "past which it is refused",
    "memory": "which fills the GPU",
}


def given(entry: EntrySizes) -> str:
    return " ".join(f"{name}={','.join(map(str, numbers))}" for name, numbers in entry.input.items())


def unproved(limit: Limit) -> str:
    return "" if limit.proved else " (about)"


def past(limit: Limit) -> str:
    return f"{phrases.HARMS[limit.harm]} at {limit.path}:{limit.line}"


def headroom(entry: EntrySizes) -> str:
    room = entry.headroom
    if room is None:
        return ""
    if not room.most:
        return f"no smaller `{room.size}` was found safe"
    if room.most < room.given:
        return f"`{room.size}` must shrink from {room.given:,} to {room.most:,}"
    times = f"{room.most / room.given:,.1f}".removesuffix(".0")
    return f"`{room.size}` can grow from {room.given:,} to {room.most:,} ({times} times), {_BEYOND[room.then]}"


def notes(report: Report, entry: EntrySizes) -> list[tuple[str, str]]:
    by_id = {finding.id: finding for finding in report.findings}
    if entry.input:
        found = [by_id[id_] for id_ in entry.findings]
        lines = [("input", given(entry)), (entry.outcome, entry.reason), ("headroom", headroom(entry))]
        lines += [(phrases.HARMS[f.harm], f"{f.path}:{f.line}: {f.message}") for f in found]
        return [(label, text) for label, text in lines if text]
    lines = []
    for limit in entry.limits:
        finding = by_id.get(limit.finding)
        # A launch has one finding for grid.y and grid.z, and its message names only one of them.
        if finding and finding.rule == "grid-limit" and sum(other.finding == finding.id for other in entry.limits) > 1:
            message = f" ({finding.confidence} confidence)"
        else:
            message = f": {phrases.headline(report, finding)}" if finding else ""
        lines.append(("limit", f"{limit.limit}{unproved(limit)}, or else {past(limit)}{message}"))
    if entry.reason:
        lines.append(("undecided within these" if entry.limits else "undecided", entry.reason))
    return lines or [("limit", "none; every site has a bound")]


def as_text(report: Report, entry: EntrySizes) -> str:
    outcome = style(entry.outcome, fg=_COLORS[entry.outcome], bold=True)
    title = f"{outcome}: {style(one_line(entry.entry), bold=True)} ({printable(entry.path)}:{entry.line})"
    return "\n".join([title, *(f"  = {label}: {one_line(text)}" for label, text in notes(report, entry))])


def closing(report: Report) -> str:
    outcomes = Counter(entry.outcome for entry in report.entries or ())
    if not outcomes:
        return "No way in was found: no binding, registered operator or exported launcher leads to a kernel."
    counts = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
    return f"Entries: {counts}. {ASSUMPTIONS}"
