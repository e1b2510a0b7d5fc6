"""Run a bundle, and save every verdict as it arrives so that an interrupted run resumes."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.verdict import Verdict
from kscan_validate.bundle import Manifest, Repro, read_manifest, read_verdict, write_manifest, write_verdict
from kscan_validate.machine import Gpu, visible_gpus
from kscan_validate.planning import all_routes
from kscan_validate.route import Builds, Declined, Route, Session
from kscan_validate.workers import Workers

# Builds repros from their source, and yields each as soon as it is ready.
Builder = Callable[[Sequence[Repro], Builds], Iterable[Repro]]
# Hears of each verdict as it arrives, with how many there are now and how many are due.
Listener = Callable[[Repro, Verdict, int, int], None]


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
    build: Builder | None = None,
    falls_back: bool = True,
    listener: Listener | None = None,
    find_gpus: Callable[[], list[Gpu]] = visible_gpus,
) -> dict[str, Verdict]:
    """The verdicts of this shard's repros, by finding id. No repro starts after `time_budget` seconds.

    With `build`, deferred repros are built as others run; so are those that their route declines, if it `falls_back`.
    """
    manifest = read_manifest(session.bundle)
    repros = in_shard(manifest.repros, shard or Shard())
    by_name = {route.name: route for route in routes or all_routes()}
    workers = Workers(session, by_name, workers_per_gpu, time_budget)
    run = _Run(session, manifest, by_name, workers, find_gpus, resume, len(repros), listener)
    if not resume:
        for name in by_name:  # what a route keeps for all of its repros
            shutil.rmtree(session.bundle / f"{name}-results", ignore_errors=True)
    deferred = [repro for repro in repros if repro.is_deferred and build]
    ready = [repro for repro in repros if not (repro.is_deferred and build)]
    declined = run.all(ready, is_last_try=not (build and falls_back))
    if build:
        due = deferred + [repro for repro in repros if repro.name in declined and falls_back]
        # The outermost entry settles most findings, and each further one costs three more builds.
        for builds in ("one entry", "every entry"):
            again = run.as_built(due, build, builds, declined) if due and workers.has_time else {}
            due = [repro for repro in due if repro.name in again]
            declined |= again
    for repro in repros:
        if repro.name in declined and repro.finding.id not in run.verdicts:
            run.give_up(repro, declined[repro.name])
    return run.verdicts


def in_shard(repros: Sequence[Repro], shard: Shard) -> list[Repro]:
    """Cheapest first, and dealt out in turn so that the shards are alike."""
    return sorted(repros, key=_cost)[shard.index - 1 :: shard.count]


def _cost(repro: Repro) -> tuple[int, str]:
    return (repro.finding.witness.bytes if repro.finding.witness else 0), repro.name


@dataclass
class _Run:
    session: Session
    manifest: Manifest
    routes: dict[str, Route]
    workers: Workers
    find_gpus: Callable[[], list[Gpu]]
    resume: bool
    total: int
    listener: Listener | None
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def note(self, repro: Repro, verdict: Verdict) -> None:
        script, report = (path and _shown(self.session.bundle / path) for path in (verdict.script, verdict.report))
        self.verdicts[repro.finding.id] = verdict = replace(verdict, script=script, report=report)
        if self.listener:
            self.listener(repro, verdict, len(self.verdicts), self.total)

    def give_up(self, repro: Repro, answer: Declined) -> None:
        hint = "on a machine with the source and a compiler, try `--route source`"
        verdict = Verdict(outcome="inconclusive", summary=answer.reason, help=hint, route=repro.route)
        self.note(repro, answer.verdict or verdict)

    def all(self, repros: Sequence[Repro], *, is_last_try: bool) -> dict[str, Declined]:
        """Run these, and return the answer of each one that its route declined."""
        pending = list(self._unsettled(repros))
        if unknown := {repro.route for repro in pending} - self.routes.keys():
            raise KscanError(f"the bundle needs the route {min(unknown)!r}, which is not available")
        gpus = self.find_gpus() if any(repro.needs_gpu for repro in pending) else []
        session = dataclasses.replace(self.session, gpu_arch=gpus[0].arch if gpus else "")
        for name, route in self.routes.items():
            if mine := [repro for repro in pending if repro.route == name]:
                route.warm_up(mine, session)
        return self._answers(pending, gpus, is_last_try=is_last_try)

    def as_built(
        self, repros: Sequence[Repro], build: Builder, builds: Builds, earlier: dict[str, Declined]
    ) -> dict[str, Declined]:
        """Run each as soon as it is built. `earlier` holds what another route, or fewer entries, came to."""
        gpus = self.find_gpus() if any(repro.finding.rule != "hip-minmax" for repro in repros) else []
        arriving = build(repros, builds)

        def built() -> Iterator[Repro]:
            for repro in arriving:
                first = earlier.get(repro.name)
                if repro.problem and first and not first.verdict:
                    yield replace(repro, problem=f"{first.reason}; through the source, {repro.problem}")
                else:
                    self._keep(repro)
                    yield repro

        return self._answers(self._unsettled(built()), gpus, is_last_try=False)

    def _keep(self, built: Repro) -> None:
        """So that the bundle can run again by itself. A repro of another route keeps its own plan."""
        repros = (built if (old.name, old.route) == (built.name, built.route) else old for old in self.manifest.repros)
        self.manifest = replace(self.manifest, repros=tuple(repros))
        write_manifest(self.session.bundle, self.manifest)

    def _unsettled(self, repros: Iterable[Repro]) -> Iterator[Repro]:
        for repro in repros:
            if repro.problem:
                self.note(
                    repro, Verdict(outcome="inconclusive", summary=repro.problem, help=repro.help, route=repro.route)
                )
            elif saved := self.resume and read_verdict(self.session.bundle, repro):
                self.note(repro, saved)
            else:
                yield repro

    def _answers(self, repros: Iterable[Repro], gpus: Sequence[Gpu], *, is_last_try: bool) -> dict[str, Declined]:
        declined = {}
        for repro, answer in self.workers.answers(repros, gpus):
            if isinstance(answer, Declined) and is_last_try:
                self.give_up(repro, answer)
            elif isinstance(answer, Declined):
                declined[repro.name] = answer
            else:
                listed = next(each for each in self.manifest.repros if each.name == repro.name)
                write_verdict(self.session.bundle, listed, answer)
                self.note(repro, answer)
        return declined


def _shown(path: Path) -> str:
    absolute = path.absolute()
    return (absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute).as_posix()
