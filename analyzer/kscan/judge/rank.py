"""The order of findings: what a plausible workload triggers comes first, and of that the silent wrong results.

Each reason to think that nobody meets a fault is weighed as so many doublings of the input that triggers it.
"""

from __future__ import annotations

from kscan.findings import HARMS, Finding, Harm, Rarity

_OF_HARM: dict[Harm, int] = {"wrong-result": 0, "crash": 2, "refused": 8}
_OF_RARITY: dict[Rarity | None, int] = {"ordinary": 0, "unusual": 4, "odd": 0, None: 4}  # the odd ones stand apart
_OF_MEDIUM = 5
_OF_ANOTHER_DOUBT = 6
_TYPICAL = 8  # for a fault that has no threshold
_FEWEST_TO_WRAP = 6  # no typical input is nearer to 2^31, whatever its sizes were taken for
_MOST_DOUBLINGS = 10  # more say what the rarity already does
_ROOMY = 35  # the bits of 32 GiB, from which each doubling of the memory counts too


def _remoteness(finding: Finding) -> int:
    witness = finding.witness
    weight = _OF_HARM[finding.harm] + _OF_MEDIUM * (finding.confidence != "high")
    if witness is None:
        return weight + _TYPICAL + _OF_RARITY[None]
    indexes_nothing = bool(finding.type) and witness.bytes < witness.limit // 2
    doubts = bool(witness.after) + indexes_nothing + (finding.way_in is None)
    memory = max(witness.bytes.bit_length() - _ROOMY, 0)
    doublings = max(witness.doublings, _FEWEST_TO_WRAP) if finding.type else witness.doublings
    doublings = doublings if witness.rarity == "odd" else min(doublings, _MOST_DOUBLINGS)
    return weight + _OF_RARITY[witness.rarity] + _OF_ANOTHER_DOUBT * doubts + doublings + memory


def order(finding: Finding) -> tuple[int | str, ...]:
    witness = finding.witness
    return (
        finding.confidence == "low",
        witness is not None and witness.rarity == "odd",
        _remoteness(finding),
        HARMS.index(finding.harm),
        witness.doublings if witness else 0,
        witness.bytes.bit_length() if witness else 0,
        finding.path,
        finding.line,
        finding.column,
        finding.rule,
    )
