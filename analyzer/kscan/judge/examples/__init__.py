"""Turn a witness into the example that a report shows."""

from __future__ import annotations

from msgspec.structs import replace

from kscan.findings import Witness
from kscan.judge.evidence import Evidence, Example
from kscan.judge.examples import thresholds
from kscan.judge.examples.growth import Growth
from kscan.judge.examples.scene import Scene
from kscan.judge.examples.statement import Statement
from kscan.solve.point import Point
from kscan.symbolic.integers import INT64
from kscan.symbolic.locations import Location


def point_of(evidence: Evidence) -> Point:
    return evidence.point if evidence.confidence == "low" else _example(evidence).point


def witnesses(evidence: Evidence, site: Location) -> tuple[Witness, Witness | None]:
    """The one to show for a fault at `site`, and the smallest one if that is another."""
    example = _example(evidence) if evidence.confidence != "low" else None
    if example is None or evidence.confidence == "low":  # as the example may have shown it to be
        return evidence.witness, None
    _, shown, failing_earlier = example
    after = next((line for place in failing_earlier if (line := place.file_and_line) != site.file_and_line), "")
    return replace(shown, after=after), evidence.witness


def _example(evidence: Evidence) -> Example:
    if evidence.example is None:
        scene = Scene(evidence)
        growth = Growth(scene)
        grown = growth.run()
        if growth.is_refused:
            evidence.lower("low", "only tensors that disagree in shape get past a check for 32 bits")
        point, statement = grown.point, Statement(scene, growth.mover, grown)
        threshold = thresholds.at(evidence.search, point)
        witness = Witness(
            values=statement.values,
            bytes=min(grown.memory or evidence.witness.bytes, INT64.maximum),
            shapes=statement.shapes,
            reaches=min(evidence.value(evidence.question.term, point), INT64.maximum),
            limit=evidence.question.limit,
            threshold=threshold.failing(scene.names, statement.name) if threshold and threshold.is_borne_out else "",
            rarity=grown.rarity,
            doublings=grown.doublings,
            lengths=statement.lengths,
            partial=statement.is_partial,
        )
        failing = [place for condition, place in scene.earlier.items() if not point.value(condition)]
        evidence.example = Example(point, witness, failing)
    return evidence.example
