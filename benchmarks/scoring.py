"""Judge a tool on the labelled cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from .corpus import CASES, Snapshot, checkout, pinned_trees
from .scanner import Alarm, Place

Tool = Callable[[Path, Sequence[str]], list[Alarm]]
Verdict = Literal["caught", "missed", "noisy", "quiet", "alarm", "cleared", "absent"]
SUITES = ("fixes", "more-fixes", "held-out", "aten-faults", "aten-safe", "triton-fixes", "triton-safe")
RIGHT = ("caught", "quiet")
LINES_THAT_COUNT = 12  # of one finding, so that marking a whole kernel earns nothing


class Site(msgspec.Struct, frozen=True):
    path: str
    before: tuple[int, int]
    after: tuple[int, int] | None = None  # None if the fix removed the code


class Case(msgspec.Struct, frozen=True):
    """A fault has sites, a fix also its commits, and a safe case only a path and lines."""

    id: str
    summary: str
    kind: str = ""
    sites: tuple[Site, ...] = ()
    repo: str = ""
    root: str = ""
    parent: str = ""
    fix: str = ""
    commit: str = ""  # of a safe case outside aten
    path: str = ""
    lines: tuple[int, int] = (0, 0)

    @property
    def paths(self) -> list[str]:
        return sorted({site.path for site in self.sites}) or [self.path]

    def rules_at(self, alarms: list[Alarm], path: str, lines: tuple[int, int]) -> set[str]:
        def covers(place: Place) -> bool:
            end = min(max(place.end_line, place.line), place.line + LINES_THAT_COUNT - 1)
            return place.path == path and place.line <= lines[1] and lines[0] <= end

        # A launch fault is mended where its grid is computed, which is a related location.
        by_related = "launch" in self.kind
        return {alarm.rule for alarm in alarms if covers(alarm) or (by_related and any(map(covers, alarm.related)))}


def load_cases(suite: str, prefixes: tuple[str, ...] = ()) -> list[Case]:
    cases = msgspec.json.Decoder(Case).decode_lines((CASES / f"{suite}.jsonl").read_bytes())
    return [case for case in cases if case.id.startswith(prefixes or "")]


def judge(
    tool: Tool, suite: str, cases: list[Case], *, site_files_only: bool = False, audit: bool = False
) -> Iterator[tuple[Verdict, int]]:
    """Each case's verdict, and how many of its sites are covered.

    `site_files_only` spares a slow tool, which looks at one file at a time, the rest of aten.
    """
    if suite == "triton-safe":
        return ((judge_site(_alarms_in(tool, case, case.commit), case), 0) for case in cases)
    if not suite.startswith("aten-"):
        return (_score_fix(tool, case, audit) for case in cases)
    paths = sorted({path for case in cases for path in case.paths}) if site_files_only else ["aten"]
    alarms = tool(checkout(pinned_trees()["pytorch"]), paths)
    return ((judge_site(alarms, case), _covered(alarms, case)) for case in cases)


def _covered(alarms: list[Alarm], case: Case) -> int:
    return sum(bool(case.rules_at(alarms, site.path, site.before) - {"safe"}) for site in case.sites)


def _alarms_in(tool: Tool, case: Case, commit: str) -> list[Alarm]:
    tree = checkout(Snapshot(case.repo, commit, (case.root,), python=case.paths[0].endswith(".py")))
    paths = [path for path in case.paths if (tree / path).is_file()]
    return tool(tree, paths) if paths else []


def _score_fix(tool: Tool, case: Case, audit: bool) -> tuple[Verdict, int]:
    before = _alarms_in(tool, case, case.parent)
    return judge_ledger(before, case) if audit else judge_fix(tool, case, before), _covered(before, case)


def judge_ledger(sites: list[Alarm], case: Case) -> Verdict:
    """A line that had to be fixed must not be called safe, or left out."""
    outcomes = {outcome for site in case.sites for outcome in case.rules_at(sites, site.path, site.before)}
    return "caught" if outcomes - {"safe"} else "cleared" if outcomes else "absent"


def judge_site(alarms: list[Alarm], case: Case) -> Verdict:
    if not case.sites:
        return "alarm" if case.rules_at(alarms, case.path, case.lines) else "quiet"
    return "caught" if any(case.rules_at(alarms, site.path, site.before) for site in case.sites) else "missed"


def judge_fix(tool: Tool, case: Case, before: list[Alarm]) -> Verdict:
    fired = {site: rules for site in case.sites if (rules := case.rules_at(before, site.path, site.before))}
    if not fired:
        return "missed"
    after = _alarms_in(tool, case, case.fix)
    for site, rules in fired.items():
        if site.after is None or not rules <= case.rules_at(after, site.path, site.after):
            return "caught"
    return "noisy"
