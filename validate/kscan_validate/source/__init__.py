"""The route through the source: build the user's real code three ways, and call it from a torch script."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from kscan.findings import Finding
from kscan.trace import Trace
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro
from kscan_validate.route import NeedsWholeGpu, Session, Workspace
from kscan_validate.source.confirm import confirm
from kscan_validate.source.plan import CHECK_OF_RULE
from kscan_validate.source.prepare import Preparer


class SourceRoute:
    name = "source"

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        return finding.rule in CHECK_OF_RULE and not finding.path.endswith(".py")

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        preparer = Preparer(workspace)
        for repro in repros:  # a missing compiler is an error before anything is built
            preparer.toolchain(repro.finding)
        pool = ThreadPoolExecutor(workspace.options.jobs or os.cpu_count())
        try:
            for future in as_completed([pool.submit(preparer.prepare, repro) for repro in repros]):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        """Repros share nothing but torch, which the runner has imported."""

    def run(self, repro: Repro, session: Session) -> Verdict | NeedsWholeGpu:
        return confirm(repro, session)


ROUTE = SourceRoute()
