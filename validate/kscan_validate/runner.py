"""Run a bundle, and save every verdict as it arrives so that an interrupted run resumes."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro, read_manifest, read_verdict, write_verdict
from kscan_validate.machine import Gpu, visible_gpus
from kscan_validate.planning import Progress, default_routes
from kscan_validate.route import Declined, Route, Session
from kscan_validate.workers import Workers

# Prepares declined repros for another route.
Fallback = Callable[[Sequence[Repro]], Sequence[Repro]]


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1


def run_bundle(
    session: Session,
    *,
    routes: Sequence[Route] | None = None,
    shard: Shard | None = None,
    resume: bool = True,
    workers_per_gpu: int = 1,
    time_budget: float | None = None,
    fallback: Fallback | None = None,
    progress: Progress | None = None,
    find_gpus: Callable[[], list[Gpu]] = visible_gpus,
) -> dict[str, Verdict]:
    """The verdicts of this shard's repros, by finding id. No repro starts after `time_budget` seconds."""
    repros = in_shard(read_manifest(session.bundle).repros, shard or Shard())
    by_name = {route.name: route for route in routes or default_routes()}
    run = _Run(
        session, by_name, Workers(session, by_name, workers_per_gpu, time_budget), find_gpus, len(repros), progress
    )
    if not resume:
        for name in by_name:  # what a route keeps for all of its repros
            shutil.rmtree(session.bundle / f"{name}-results", ignore_errors=True)
    pending = []
    for repro in repros:
        saved = read_verdict(session.bundle, repro) if resume else None
        if repro.problem:
            run.note(repro, Verdict(outcome="inconclusive", summary=repro.problem, help=repro.help, route=repro.route))
        elif saved:
            run.note(repro, saved)
        else:
            pending.append(repro)

    declined = run.all(pending)
    originals = {repro.name: repro for repro in pending}
    retried = fallback([originals[name] for name in declined]) if declined and fallback else []
    second_reasons = {repro.name: repro.problem for repro in retried}
    second_reasons |= run.all([repro for repro in retried if not repro.problem], saved_as=originals)
    for name, reason in declined.items():
        if name not in second_reasons:
            hint = "on a machine with the source and a compiler, try `--route source`"
        elif second_reasons[name]:
            reason, hint = f"{reason}; through the source, {second_reasons[name]}", ""
        else:
            continue
        repro = originals[name]
        run.note(repro, Verdict(outcome="inconclusive", summary=reason, help=hint, route=repro.route))
    return run.verdicts


def in_shard(repros: Sequence[Repro], shard: Shard) -> list[Repro]:
    """Cheapest first, and dealt out in turn so that the shards are alike."""
    return sorted(repros, key=_cost)[shard.index - 1 :: shard.count]


def _cost(repro: Repro) -> tuple[int, str]:
    return (repro.finding.witness.bytes if repro.finding.witness else 0), repro.name


@dataclass
class _Run:
    session: Session
    routes: dict[str, Route]
    workers: Workers
    find_gpus: Callable[[], list[Gpu]]
    total: int
    progress: Progress | None
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def note(self, repro: Repro, verdict: Verdict) -> None:
        script, report = (path and _shown(self.session.bundle / path) for path in (verdict.script, verdict.report))
        self.verdicts[repro.finding.id] = replace(verdict, script=script, report=report)
        if self.progress:
            self.progress(len(self.verdicts), self.total)

    def all(self, repros: Sequence[Repro], saved_as: dict[str, Repro] | None = None) -> dict[str, str]:
        """Run these, and return the reason for each one that its route declined."""
        if unknown := {repro.route for repro in repros} - self.routes.keys():
            raise KscanError(f"the bundle needs the route {min(unknown)!r}, which is not available")
        gpus = self.find_gpus() if any(repro.needs_gpu for repro in repros) else []
        for name, route in self.routes.items():
            if mine := [repro for repro in repros if repro.route == name]:
                route.warm_up(mine, self.session)
        declined = {}
        for repro, answer in self.workers.answers(repros, gpus):
            if isinstance(answer, Declined):
                declined[repro.name] = answer.reason
            else:
                write_verdict(self.session.bundle, saved_as[repro.name] if saved_as else repro, answer)
                self.note(repro, answer)
        return declined


def _shown(path: Path) -> str:
    absolute = path.absolute()
    return (absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute).as_posix()
