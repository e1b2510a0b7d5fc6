"""What a wrapped value most likely does, just past its threshold."""

from __future__ import annotations

from kscan.findings import Harm
from kscan.symbolic.integers import INT32
from kscan.symbolic.observations import Hazard, Use


def of_wrap(hazard: Hazard, use: Use) -> Harm:
    """A signed value turns negative, which lies outside any buffer. An unsigned one starts again inside it."""
    negative = hazard.limit <= INT32.maximum
    if use.kind == "launch":
        return "refused" if negative else "wrong-result"
    if use.kind == "length":
        return "refused" if negative else "crash"
    if hazard.kind in ("counter", "step"):
        return "crash"  # an unsigned counter never ends
    indexes = any(other.kind == "address" and taint.covered for other, taint in hazard.uses)
    return "crash" if negative and indexes else "wrong-result"
