"""The ledger, for `--audit`: every site on a line, and the undecided ones counted by their cause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from kscan.findings import OUTCOME_RANK, Cause, Outcome, Site
from kscan.report.escape import one_line, printable

_COLORS = {"safe": "green", "undecided": "yellow", "fault": "red"}
_CAUSES: dict[Cause, str] = {
    "budget": "a budget ran out",
    "caller": "not every caller was followed",
    "device": "only some GPUs run the launch",
    "launch": "no launch was found",
    "layout": "a tensor may be strided",
    "loop": "a value changes in a way that is not modelled",
    "outside": "code that was not read gets the values",
    "search": "neither a bound nor a failing input was found",
    "syntax": "the code could not be parsed",
    "type": "a type is not known",
    "unreached": "no way in reaches the code",
    "value": "a value is not known",
}


def by_outcome(sites: Sequence[Site]) -> dict[Outcome, int]:
    counts = Counter(site.outcome for site in sites)
    return {outcome: counts[outcome] for outcome in OUTCOME_RANK}


def by_cause(sites: Sequence[Site]) -> dict[Cause, int]:
    return dict(Counter(site.cause for site in sites if site.cause).most_common())


def listing(sites: Sequence[Site]) -> Iterator[str]:
    for site in sites:
        outcome = style(site.outcome, fg=_COLORS[site.outcome], bold=True)
        function = f" in {one_line(site.function)}" if site.function else ""
        place = f"{printable(site.path)}:{site.line}:{site.column}"
        yield f"{place}: {outcome}: `{one_line(site.code)}`{function}: {one_line(site.reason)}"


def totals(sites: Sequence[Site]) -> Iterator[str]:
    counts = by_outcome(sites)
    yield f"Sites: {counts['safe']:,} safe, {counts['fault']:,} faulty, {counts['undecided']:,} undecided."
    for cause, number in by_cause(sites).items():
        yield f"{number:>8,}  {_CAUSES[cause]} ({cause})"
