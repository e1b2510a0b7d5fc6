"""The route as the planner and the runner see it. Planning imports no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kscan.findings import Finding
from kscan.trace import Trace
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro
from kscan_validate.operator.call_graph import find_tree
from kscan_validate.operator.plan import GOALS, GRID_LIMIT
from kscan_validate.operator.preparing import prepare_plans
from kscan_validate.route import Declined, NeedsWholeGpu, Session, Workspace

if TYPE_CHECKING:
    from kscan_validate.operator.confirming import Confirmer


class OperatorRoute:
    name = "operator"

    def __init__(self, device: str = "cuda") -> None:
        self._device = device
        self._confirmer: Confirmer | None = None

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        # Tiling makes more blocks, never larger ones.
        is_block_limit = finding.rule == "grid-limit" and finding.witness and 0 < finding.witness.limit < GRID_LIMIT
        return finding.rule in GOALS and not is_block_limit and find_tree(Path(finding.path)) is not None

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        return prepare_plans(repros, workspace.neighbours)

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        from kscan_validate.operator.confirming import Confirmer

        self._confirmer = Confirmer(session, self._device)

    def run(self, repro: Repro, session: Session) -> Verdict | Declined | NeedsWholeGpu:
        assert self._confirmer is not None
        return self._confirmer.confirm(repro, session.is_shared)
