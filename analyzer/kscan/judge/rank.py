"""The order of findings: silent wrong results at real sizes first."""

from __future__ import annotations

from kscan.findings import CONFIDENCE_RANK, HARMS, Finding, Rarity

_RARITY: dict[Rarity | None, int] = {"ordinary": 0, "unusual": 1, None: 1, "odd": 2}


def order(finding: Finding) -> tuple[int | str, ...]:
    witness = finding.witness
    rarity = _RARITY[witness.rarity if witness else None]
    return (
        finding.confidence == "low",
        rarity == _RARITY["odd"],
        finding.harm == "refused",
        rarity - CONFIDENCE_RANK[finding.confidence],  # a step down in either counts the same
        HARMS.index(finding.harm),
        witness.bytes.bit_length() if witness else 0,
        finding.path,
        finding.line,
        finding.column,
        finding.rule,
    )
