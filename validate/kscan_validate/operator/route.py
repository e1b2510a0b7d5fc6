"""The route as the planner and the runner see it. Planning imports no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kscan.findings import Finding
from kscan.trace import Trace
from kscan_validate.bundle import Repro
from kscan_validate.operator.plan import Plan
from kscan_validate.operator.preparing import can_grow_into, prepare_plans
from kscan_validate.operator.ways_in import find_tree
from kscan_validate.route import Answer, Declined, Session, Workspace

if TYPE_CHECKING:
    from kscan_validate.operator.confirming import Confirmer
    from kscan_validate.operator.kernel_map import KernelMap


class OperatorRoute:
    name = "operator"

    def __init__(self, device: str = "cuda") -> None:
        self._device = device
        self._ready: tuple[KernelMap, Confirmer] | None = None

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        return can_grow_into(finding) and find_tree(Path(finding.path)) is not None

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        return prepare_plans(repros, workspace.neighbours, workspace.options)

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        from kscan_validate.operator.confirming import Confirmer, describe_machine
        from kscan_validate.operator.kernel_map import cache_folder, load_map

        machine = describe_machine(self._device)
        kernel_map = load_map(session.cache, self._device, machine.card, session.status)
        self._ready = kernel_map, Confirmer(session, machine, kernel_map, cache_folder(session.cache))

    def run(self, repro: Repro, session: Session) -> Answer:
        from kscan_validate.operator.leads import is_installed

        assert self._ready is not None
        (kernel_map, confirmer), plan = self._ready, msgspec.convert(repro.plan, Plan)
        target = plan.target
        code = f"`{target.kernels[0]}`" if target.kernels else "the flagged code"
        if not is_installed(target, kernel_map):
            return Declined(f"the installed torch has no kernel named {code}")
        no_lead = f"torch has no sample of {', '.join(target.operators[:3]) or 'an operator'} that leads to {code}"
        for name, error in kernel_map.failures.items():
            if any(operator.strip("_") in name for operator in target.operators):
                no_lead += f"; those of {name} did not load: {error}"
        return confirmer.confirm(repro, plan, session.is_shared, no_lead)
