"""What `kscan confirm` learned about a finding. This is data: only reporters turn it into text."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

Outcome = Literal["confirmed", "confirmed-in-kernel", "latent", "not-reproduced", "needs-rocm", "inconclusive"]
OUTCOMES: tuple[Outcome, ...] = (
    "confirmed",
    "confirmed-in-kernel",
    "latent",
    "not-reproduced",
    "needs-rocm",
    "inconclusive",
)
_NO_FAULT_SHOWN = ("not-reproduced", "inconclusive")


def group_outcome(outcomes: Collection[Outcome]) -> Outcome:
    """One patch cures a group, so one finding that fails shows that it is needed. Only all of them can acquit it."""
    if shown := [outcome for outcome in OUTCOMES if outcome in outcomes and outcome not in _NO_FAULT_SHOWN]:
        return shown[0]
    return "inconclusive" if "inconclusive" in outcomes else "not-reproduced"


class Verdict(Struct, frozen=True, kw_only=True):
    outcome: Outcome
    summary: str  # one sentence: what was seen, or why nothing could be
    route: str = ""  # "source", "operator" or "recorded"
    evidence: dict[str, str] = {}  # in reading order, such as "input", "first wrap", "first wrong element"
    help: str = ""  # what would turn an inconclusive verdict into another
    script: str = ""  # path of the stand-alone repro
    report: str = ""  # path of a Markdown bug report
    environment: dict[str, str] = {}  # such as "device", "torch", "compiler"
    seconds: float = 0.0

    @property
    def is_confirmed(self) -> bool:
        return self.outcome in ("confirmed", "confirmed-in-kernel")
