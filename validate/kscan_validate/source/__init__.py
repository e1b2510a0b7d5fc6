"""The route through the source: build the user's real code three ways, and call it from a torch script."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import msgspec
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.findings import Finding
from kscan.trace import Trace
from kscan_validate.bundle import Repro
from kscan_validate.route import Answer, Session, Workspace
from kscan_validate.source.confirm import confirm
from kscan_validate.source.fitness import mismatch
from kscan_validate.source.plan import CHECK_OF_RULE, Plan
from kscan_validate.source.prepare import Preparer

_NOT_BUILT = "the run that wrote this bundle ended before it was built"
_BUILD_IT = "confirm the same paths again, or build them all with `kscan repro`"


class SourceRoute:
    name = "source"

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        return finding.rule in CHECK_OF_RULE and not finding.path.endswith(".py")

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        preparer = Preparer(workspace)
        for repro in repros:  # a missing compiler is an error before anything is built
            preparer.toolchain(repro.finding)
        if workspace.builds == "nothing":
            yield from (replace(repro, problem=_NOT_BUILT, help=_BUILD_IT, is_deferred=True) for repro in repros)
            return
        pool = ThreadPoolExecutor(workspace.options.jobs or os.cpu_count())
        try:
            for future in as_completed([pool.submit(preparer.prepare, repro) for repro in repros]):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        """Repros share nothing but torch, which the runner has imported. Stop now if none of them can load."""
        plans = [msgspec.convert(repro.plan, Plan) for repro in repros if repro.plan]
        is_rocm = session.gpu_arch.startswith("gfx")
        entries = [entry for plan in plans if (plan.platform == "rocm") == is_rocm for entry in plan.entries]
        unfit = [mismatch(entry, session.gpu_arch) for entry in entries]
        if len(plans) == len(repros) and all(plan.entries for plan in plans) and unfit and all(unfit) and unfit[0]:
            raise KscanError(f"{session.bundle} cannot run here: {unfit[0][0]}; {unfit[0][1]}")

    def run(self, repro: Repro, session: Session) -> Answer:
        return confirm(repro, session)


ROUTE = SourceRoute()
