"""Run a bundle: one process for each repro, one worker for each GPU, and every verdict saved at once."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro, read_manifest, read_verdict, write_verdict
from kscan_validate.isolation import isolated
from kscan_validate.machine import Gpu, visible_gpus
from kscan_validate.planning import Progress, default_routes
from kscan_validate.route import Declined, Route, Session

# Prepares declined repros for another route. It returns those that it could.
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
    fallback: Fallback | None = None,
    progress: Progress | None = None,
    find_gpus: Callable[[], list[Gpu]] = visible_gpus,
) -> dict[str, Verdict]:
    """The verdicts of this shard's repros, by finding id."""
    shard = shard or Shard()
    repros = sorted(read_manifest(session.bundle).repros, key=_cost)[shard.index - 1 :: shard.count]
    run = _Run(session, {route.name: route for route in routes or default_routes()}, find_gpus, len(repros), progress)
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
    if declined and fallback:
        originals = {repro.name: repro for repro in pending}
        retried = fallback([originals[name] for name in declined])
        declined = {name: why for name, why in declined.items() if name not in {repro.name for repro in retried}}
        declined |= run.all(retried, saved_as=originals)
    for repro in pending:
        if repro.name in declined:
            hint = "on a machine with the source and a compiler, try `--route source`"
            run.note(repro, Verdict(outcome="inconclusive", summary=declined[repro.name], help=hint, route=repro.route))
    return run.verdicts


def _cost(repro: Repro) -> tuple[int, str]:
    return (repro.finding.witness.bytes if repro.finding.witness else 0), repro.name


@dataclass
class _Run:
    session: Session
    routes: dict[str, Route]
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
        workers: Sequence[Gpu | None] = self.find_gpus() if any(repro.needs_gpu for repro in repros) else [None]
        for name, route in self.routes.items():
            if mine := [repro for repro in repros if repro.route == name]:
                route.warm_up(mine, self.session)
        declined = {}
        for repro, answer in self._answers(repros, workers):
            if isinstance(answer, Declined):
                declined[repro.name] = answer.reason
            else:
                write_verdict(self.session.bundle, saved_as[repro.name] if saved_as else repro, answer)
                self.note(repro, answer)
        return declined

    def _answers(
        self, repros: Sequence[Repro], workers: Sequence[Gpu | None]
    ) -> Iterator[tuple[Repro, Verdict | Declined]]:
        waiting = deque(repros)
        answers: SimpleQueue[tuple[Repro, Verdict | Declined]] = SimpleQueue()

        def work(gpu: Gpu | None) -> None:
            while True:
                try:
                    repro = waiting.popleft()
                except IndexError:
                    return
                try:
                    answers.put((repro, self._one(repro, gpu if repro.needs_gpu else None)))
                except OSError as error:
                    answers.put((repro, Verdict(outcome="inconclusive", summary=f"cannot start the repro: {error}")))

        for gpu in workers:
            threading.Thread(target=work, args=(gpu,), daemon=True).start()
        try:
            for _ in repros:
                yield answers.get()
        finally:
            waiting.clear()

    def _one(self, repro: Repro, gpu: Gpu | None) -> Verdict | Declined:
        def in_child() -> Verdict | Declined:
            if gpu:
                os.environ[gpu.variable] = gpu.selector
            return self.routes[repro.route].run(repro, self.session)

        attempt = isolated(in_child, self.session.timeout, own_group=True)
        answer = attempt.value
        if isinstance(answer, Declined):
            return answer
        if answer is None:
            answer = Verdict(
                outcome="inconclusive",
                summary=f"the repro gave no answer: {attempt.error}",
                evidence={"last output": attempt.output.strip()[-500:]} if attempt.output.strip() else {},
                help="raise the limit with `--timeout`" if attempt.status == "timed-out" else "",
            )
        environment = (gpu.environment if gpu else {}) | answer.environment
        return replace(answer, route=repro.route, seconds=round(attempt.seconds, 2), environment=environment)


def _shown(path: Path) -> str:
    absolute = path.absolute()
    return (absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute).as_posix()
