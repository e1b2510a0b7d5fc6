"""Put the ledger into words."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec.structs import replace

from kscan.explain import describe
from kscan.explain.syntax import Syntax
from kscan.findings import Finding, Related, Site
from kscan.judge.entries import Entry
from kscan.judge.proofs import Proof
from kscan.symbolic.locations import Location
from kscan.symbolic.paths import Path


def _named(fact: Path, site: Location) -> str:
    what = "check" if fact.kind == "check" else "condition"
    if fact.kind == "implied":
        return "the device's limits on a launch, or the rank of a tensor"
    if fact.origin is None:
        return f"a {what} on the way"
    unit, line = fact.origin.unit, fact.origin.unit.source.position(fact.origin.node.lo)[0]
    return f"the {what} at {'line ' if unit.path == site.unit.path else os.path.basename(unit.path) + ':'}{line}"


def _why_safe(entry: Entry, proof: Proof, fact: Path | None) -> str:
    if proof.fixed:
        return "compile-time constants decide how large it gets, whatever the input"
    if proof.by_type:
        source = "the 32-bit type of a value that goes into it"
    elif fact is not None:
        source = _named(fact, entry.site)
    else:
        in_memory = proof.bound is not None and proof.bound.rests_on_memory
        source = "the size of the GPU's memory" if in_memory else "constants, types and the launch's shape"
    if entry.launches:
        return (
            f"the grid and block stay within the limits, by {source if proof.bound else 'their constants and clamps'}"
        )
    if proof.access is None:
        return f"at most {proof.most:,}, by {source}"
    if proof.bound is None:
        return "it indexes shared memory or an array of fixed size, which is far smaller than 2^31"
    unit = "bytes" if proof.in_bytes else "elements"
    return f"it indexes `{proof.access.name or 'a tensor'}`, which has at most {proof.most:,} {unit}, by {source}"


def _why_faulty(entry: Entry, finding: Finding) -> str:
    if entry.own_finding:
        return f"{finding.message} ({finding.confidence} confidence)"
    return (
        f"it fails too for the example of the {finding.rule} at line {finding.line} ({finding.confidence} confidence)"
    )


def _note(site: Location, role: describe.Role, message: str) -> Related:
    return replace(describe.related(site, role, message), source="")


def _launch_notes(entry: Entry) -> Iterator[Related]:
    places = (place for launch in entry.launches for place in (*launch.shape_sites, *launch.axis_sites) if place)
    distinct = {
        (place.unit.path, place.node.lo): place for place in places if not describe.same_line(place, entry.site)
    }
    return (_note(place, "grid", "the grid or block is set here") for place in distinct.values())


def site(syntax: Syntax, entry: Entry, finding: Finding | None) -> Site:
    """`finding` is the one that a fault belongs to. Paths are absolute."""
    place = syntax.launch_head(entry.site)
    reason, related = entry.reason, list(_launch_notes(entry))
    if entry.outcome == "fault" and finding is not None:
        reason = _why_faulty(entry, finding)
    elif entry.outcome == "safe" and entry.proof is not None:
        fact = entry.proof.bound.reason if entry.proof.bound and not entry.proof.by_type else None
        reason = _why_safe(entry, entry.proof, fact)
        if fact is not None and fact.origin is not None and fact.kind != "implied":
            related.append(_note(fact.origin, "guard", "this bounds it"))
    (line, column), (end_line, end_column) = map(place.unit.source.position, (place.node.lo, place.node.hi))
    return Site(
        path=place.unit.path,
        line=line,
        column=column,
        end_line=end_line,
        end_column=end_column,
        function=describe.printable(place.function.name) if place.function else "",
        outcome=entry.outcome,
        reason=describe.printable(reason),
        related=tuple(related),
        code=describe.printable(describe.shortened(_code(place))),
        cause=entry.cause if entry.outcome == "undecided" else None,
        finding=finding.id if finding and entry.outcome == "fault" else "",
        kernels=tuple(sorted(map(describe.printable, entry.kernels))),
    )


def _code(place: Location) -> str:
    """Without its comments. A macro's definition is blanked as they are."""
    lo, hi = place.node.lo, place.node.hi
    return " ".join(place.unit.code[lo:hi].split() or place.unit.source.text[lo:hi].split())
