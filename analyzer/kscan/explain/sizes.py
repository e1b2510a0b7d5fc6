"""Put an entry's safe sizes into words."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.explain import describe
from kscan.explain.syntax import Syntax
from kscan.findings import EntrySizes, Limit
from kscan.judge.examples import thresholds
from kscan.judge.sizes import limits
from kscan.judge.sizes.arguments import Inputs
from kscan.judge.sizes.given import Decider
from kscan.judge.sizes.sites import OpenSite, Run, count_places
from kscan.symbolic.locations import Location
from kscan.symbolic.paths import Path

FindingAt = Callable[[str, int, int, int], str]  # the id for a path, line, column and limit


def _position(place: Location) -> tuple[str, int, int]:
    return place.unit.path, *place.unit.source.position(place.node.lo)


def _where(place: Location) -> str:
    path, line, _ = _position(place)
    return f"{os.path.basename(path)}:{line}"


def _quoted(syntax: Syntax, site: OpenSite) -> str:
    what = "the launch" if site.launch else f"`{describe.quote(syntax, site.place)}`"
    return f"{what} at {_where(site.place)}"


def _why_undecided(syntax: Syntax, sites: Sequence[OpenSite], left_out: Sequence[str]) -> str:
    if left_out or not sites:
        return left_out[0] if left_out else ""
    more = count_places(sites) - 1
    return f"no bound was found for {_quoted(syntax, sites[0])}" + (f" and {more} more" if more else "")


def _with_limits(entry: EntrySizes, clauses: Iterable[limits.Clause], at: FindingAt) -> EntrySizes:
    """The tightest for each product."""
    tightest: dict[str, limits.Clause] = {}
    for clause in clauses:
        tightest[clause.product] = min(tightest.get(clause.product, clause), clause, key=lambda c: c.most)
    found = (
        Limit(
            limit=describe.printable(f"{product} <= {thresholds.number(clause.most)}"),
            proved=clause.proved,
            harm=clause.site.harm,
            path=path,
            line=line,
            column=column,
            finding=at(path, line, column, clause.site.limit),
        )
        for product, clause in tightest.items()
        for path, line, column in [_position(clause.site.place)]
    )
    return replace(entry, limits=tuple(found))


def for_any_input(entry: EntrySizes, runs: Sequence[Run], syntax: Syntax, at: FindingAt, memory: int) -> EntrySizes:
    clauses, undecided, left_out = [], [], []
    for run in runs:
        own, sites, reasons = limits.find(run, memory)
        clauses += own
        undecided += sites
        left_out += reasons
    entry = _with_limits(entry, clauses, at)
    return replace(
        entry,
        outcome="fault" if clauses else "undecided" if undecided or left_out else "safe",
        findings=tuple(dict.fromkeys(limit.finding for limit in entry.limits if limit.finding)),
        reason=describe.printable(_why_undecided(syntax, undecided, left_out)),
        undecided=count_places(undecided) + len(set(left_out)),
    )


def _why_refused(fact: Path) -> str:
    if fact.origin is None:
        return "it fails a check on the way"
    place = fact.origin
    text = describe.shortened(" ".join(place.unit.code[place.node.lo : place.node.hi].split()))
    if fact.kind == "implied":
        return f"`{text}` at {_where(place)} cannot take it"
    return f"it fails the check `{text}` at {_where(place)}" + ", and nothing is launched" * (fact.kind == "branch")


def for_one_input(
    entry: EntrySizes, runs: Sequence[Run], syntax: Syntax, at: FindingAt, memory: int, inputs: Inputs
) -> EntrySizes:
    decider = Decider(runs, memory)
    for name in inputs:
        if not any(arguments.knows(name) for arguments in decider.arguments):
            real = ", ".join(dict.fromkeys(known for arguments in decider.arguments for known in arguments.names))
            raise KscanError(f"`{entry.entry}` has no tensor or integer argument `{name}`; it has {real or 'none'}")
    answer = decider.answer(inputs)
    if answer.refusal:
        reason = _why_refused(answer.refusal)
    elif answer.faults:
        reason = f"{_quoted(syntax, answer.faults[0])} passes {answer.faults[0].limit:,}"
    else:
        reason = _why_undecided(syntax, answer.undecided, answer.left_out) or "every site that it reaches has a bound"
        reason += f"; give {', '.join(dict.fromkeys(answer.missing))} too" if answer.missing else ""
    headroom, nearest = decider.headroom(inputs, answer.outcome)
    failing = nearest or answer.faults
    of_runs = ((run, [site for site in failing if site.question and site.question.seen is run.seen]) for run in runs)
    clauses = (clause for run, sites in of_runs for clause in limits.bounding(run, sites, memory)[0])
    return replace(
        _with_limits(entry, clauses, at),
        outcome=answer.outcome,
        findings=tuple(dict.fromkeys(filter(None, (at(*_position(site.place), site.limit) for site in answer.faults)))),
        reason=describe.printable(reason),
        undecided=count_places(answer.undecided) + len(set(answer.left_out)),
        input=dict(inputs),
        headroom=headroom,
    )
