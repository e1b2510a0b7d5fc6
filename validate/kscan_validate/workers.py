"""Hand repros to the GPUs, each in a process of its own."""

from __future__ import annotations

import dataclasses
import itertools
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from queue import SimpleQueue

from msgspec.structs import replace

from kscan.verdict import Verdict
from kscan_validate.bundle import Repro
from kscan_validate.isolation import isolated
from kscan_validate.machine import Gpu
from kscan_validate.route import Answer, Declined, NeedsWholeGpu, Route, Session

_HOST = Gpu("", "", {})


class Workers:
    def __init__(self, session: Session, routes: Mapping[str, Route], per_gpu: int, time_budget: float | None) -> None:
        self._session = session
        self._routes = routes
        self._per_gpu = per_gpu
        self._last_start = time.monotonic() + (math.inf if time_budget is None else time_budget)

    def answers(self, repros: Iterable[Repro], gpus: Sequence[Gpu]) -> Iterator[tuple[Repro, Verdict | Declined]]:
        """In the order in which they finish. A repro that the time budget left no room for gives none.

        `repros` may be slow to come, as when each is built. Those that have come run meanwhile.
        """
        crowded_out = []
        for repro, answer in self._pass(repros, gpus or [_HOST], self._per_gpu):
            if isinstance(answer, NeedsWholeGpu):
                crowded_out.append(repro)
            else:
                yield repro, answer
        for repro, answer in self._pass(crowded_out, gpus, 1):
            assert not isinstance(answer, NeedsWholeGpu)
            yield repro, answer

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._last_start

    def _pass(self, repros: Iterable[Repro], gpus: Sequence[Gpu], per_gpu: int) -> Iterator[tuple[Repro, Answer]]:
        waiting: list[Repro] = []
        running: list[list[Repro]] = [[] for _ in gpus]
        # A repro that has come, one that has finished, what stopped them from coming, or None after the last.
        events: SimpleQueue[Repro | tuple[int, Repro, Answer] | Exception | None] = SimpleQueue()

        def feed() -> None:
            try:
                for repro in itertools.takewhile(lambda _: self.has_time, repros):
                    events.put(repro)
            except Exception as error:
                events.put(error)
            events.put(None)

        def work(device: int, repro: Repro) -> None:
            try:
                answer = self._run(repro, gpus[device], is_shared=per_gpu > 1)
            except OSError as error:
                answer = Verdict(outcome="inconclusive", summary=f"cannot start the repro: {error}")
            events.put((device, repro, answer))

        threading.Thread(target=feed, daemon=True).start()
        is_feeding = True
        while is_feeding or any(running):
            event = events.get()
            if isinstance(event, Exception):
                raise event
            if isinstance(event, tuple):
                running[event[0]].remove(event[1])
                yield event[1:]
            elif event is None:
                is_feeding = False
            else:
                waiting.append(event)
            for device, gpu in enumerate(gpus):
                while len(running[device]) < per_gpu and self.has_time:
                    taken = sum(repro.memory for repro in running[device])
                    busy = {repro.shares_with for others in running for repro in others} - {""}
                    ready = (repro for repro in waiting if repro.shares_with not in busy)
                    fitting = (repro for repro in ready if not taken or taken + repro.memory <= gpu.memory)
                    if (chosen := next(fitting, None)) is None:
                        break
                    waiting.remove(chosen)
                    running[device].append(chosen)
                    threading.Thread(target=work, args=(device, chosen), daemon=True).start()

    def _run(self, repro: Repro, gpu: Gpu, *, is_shared: bool) -> Answer:
        def in_child() -> Answer:
            if gpu.variable:
                os.environ[gpu.variable] = gpu.selector
            session = dataclasses.replace(self._session, gpu_memory=gpu.memory, gpu_arch=gpu.arch, is_shared=is_shared)
            return self._routes[repro.route].run(repro, session)

        attempt = isolated(in_child, self._session.timeout, own_group=True)
        answer = attempt.value
        if answer is None:
            answer = Verdict(
                outcome="inconclusive",
                summary=f"the repro gave no answer: {attempt.error}",
                evidence={"last output": attempt.output.strip()[-500:]} if attempt.output.strip() else {},
                help="raise the limit with `--timeout`" if attempt.status == "timed-out" else "",
            )

        def stamped(verdict: Verdict) -> Verdict:
            environment = (gpu.environment if repro.needs_gpu else {}) | verdict.environment
            return replace(verdict, route=repro.route, seconds=round(attempt.seconds, 2), environment=environment)

        if isinstance(answer, Declined) and answer.verdict:
            return Declined(answer.reason, stamped(answer.verdict))
        return stamped(answer) if isinstance(answer, Verdict) else answer
