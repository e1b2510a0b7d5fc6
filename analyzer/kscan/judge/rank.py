"""The order of findings: silent wrong results at real sizes first."""

from __future__ import annotations

from kscan.findings import CONFIDENCE_RANK, HARMS, Finding, Rarity

_RARITY: dict[Rarity | None, int] = {"ordinary": 0, "unusual": 1, None: 1, "odd": 2}


def _steps_down(finding: Finding) -> int:
    """Each reason to think that nobody meets the fault counts the same."""
    witness = finding.witness
    steps = _RARITY[witness.rarity if witness else None] - CONFIDENCE_RANK[finding.confidence]
    steps += finding.harm == "refused"  # it is loud
    if witness is None:
        return steps
    indexes_nothing = bool(finding.type) and witness.bytes < witness.limit // 2
    return steps + bool(witness.after) + indexes_nothing + (finding.way_in is None)


def order(finding: Finding) -> tuple[int | str, ...]:
    witness = finding.witness
    return (
        finding.confidence == "low",
        witness is not None and witness.rarity == "odd",
        _steps_down(finding),
        HARMS.index(finding.harm),
        witness.doublings if witness else 0,
        witness.bytes.bit_length() if witness else 0,
        finding.path,
        finding.line,
        finding.column,
        finding.rule,
    )
