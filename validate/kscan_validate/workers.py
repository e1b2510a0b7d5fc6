"""Hand repros to the GPUs, each in a process of its own."""

from __future__ import annotations

import dataclasses
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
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

    def answers(self, repros: Sequence[Repro], gpus: Sequence[Gpu]) -> Iterator[tuple[Repro, Verdict | Declined]]:
        """In the order in which they finish. A repro that the time budget left no room for gives none."""
        crowded_out = []
        for repro, answer in self._pass(repros, gpus or [_HOST], self._per_gpu):
            if isinstance(answer, NeedsWholeGpu):
                crowded_out.append(repro)
            else:
                yield repro, answer
        for repro, answer in self._pass(crowded_out, gpus, 1):
            assert not isinstance(answer, NeedsWholeGpu)
            yield repro, answer

    def _pass(self, repros: Sequence[Repro], gpus: Sequence[Gpu], per_gpu: int) -> Iterator[tuple[Repro, Answer]]:
        waiting = list(repros)
        running: list[list[Repro]] = [[] for _ in gpus]
        finished: SimpleQueue[tuple[int, Repro, Answer]] = SimpleQueue()

        def work(device: int, repro: Repro) -> None:
            try:
                answer = self._run(repro, gpus[device], is_shared=per_gpu > 1)
            except OSError as error:
                answer = Verdict(outcome="inconclusive", summary=f"cannot start the repro: {error}")
            finished.put((device, repro, answer))

        while True:
            for device, gpu in enumerate(gpus):
                while waiting and len(running[device]) < per_gpu and time.monotonic() < self._last_start:
                    taken = sum(repro.memory for repro in running[device])
                    fitting = (repro for repro in waiting if not taken or taken + repro.memory <= gpu.memory)
                    if (chosen := next(fitting, None)) is None:
                        break
                    waiting.remove(chosen)
                    running[device].append(chosen)
                    threading.Thread(target=work, args=(device, chosen), daemon=True).start()
            if not any(running):
                return
            device, repro, answer = finished.get()
            running[device].remove(repro)
            yield repro, answer

    def _run(self, repro: Repro, gpu: Gpu, *, is_shared: bool) -> Answer:
        def in_child() -> Answer:
            if gpu.variable:
                os.environ[gpu.variable] = gpu.selector
            session = dataclasses.replace(self._session, gpu_memory=gpu.memory, is_shared=is_shared)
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
        if not isinstance(answer, Verdict):
            return answer
        environment = (gpu.environment if repro.needs_gpu else {}) | answer.environment
        return replace(answer, route=repro.route, seconds=round(attempt.seconds, 2), environment=environment)
