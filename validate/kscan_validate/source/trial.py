"""Run one entry on one pair of cases, and judge what happened."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kscan.verdict import Outcome, Verdict
from kscan_validate.rocm import blocks_run_on_rocm
from kscan_validate.source import evidence
from kscan_validate.source.launch import MAX_THREADS
from kscan_validate.source.plan import Entry, Plan
from kscan_validate.source.steps import Result, Step, Wrap, run_steps

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


@dataclass(frozen=True)
class Setback:
    """No verdict came of this try. Other cases, or another entry, may give one."""

    reason: str
    may_be_cases: bool = False
    needs_room: bool = False
    is_refusal: bool = False
    help: str = ""
    evidence: Mapping[str, str] | None = None


def _writes_anything(script: Any) -> bool:
    before = script.checksums(script.allocate("witness", 0)[1])
    after = script.checksums(script.call("widened", "witness"))
    return any(bool(total != before.get(key, 0)) for key, total in after.items())


class Trial:
    def __init__(self, plan: Plan, entry: Entry, script: Path, deadline: float, is_shared: bool) -> None:
        self._is_shared = is_shared
        self._plan = plan
        self._entry = entry
        self._script = script
        self._deadline = deadline
        self._confirmed: Outcome = "confirmed-in-kernel" if entry.is_kernel else "confirmed"
        self._evidence: dict[str, str] = {}

    def run(self) -> Verdict | Setback:
        judges = {
            "overflow": self._overflow,
            "launch": self._launch,
            "hip-launch": self._hip_launch,
            "amax": self._amax,
        }
        return judges[self._plan.check]()

    def _steps(self, steps: Mapping[str, Step], goes_on: Callable[[dict[str, Result]], bool]) -> dict[str, Result]:
        return run_steps(self._script, steps, goes_on, self._deadline)

    def _verdict(self, outcome: Outcome, summary: str) -> Verdict:
        return Verdict(outcome=outcome, summary=summary, evidence=self._evidence)

    def _setback(self, what: str, result: Result) -> Setback:
        if result.failure == "memory":
            return Setback(result.detail, needs_room=True)
        reason = f"{what}: {'it was refused: ' if result.failure == 'refused' else ''}{result.detail or result.value}"
        return Setback(
            reason,
            may_be_cases=result.failure != "unusable",
            is_refusal=result.failure == "refused",
            evidence=self._evidence,
        )

    def _overflow(self) -> Verdict | Setback:
        entry = self._entry
        is_loop = entry.watched is not None and entry.sites[entry.watched].is_loop_step

        def probed(script: Any) -> None:
            # A second wrap by the same thread shows a loop that starts over for ever.
            if error := script.load("probed", "witness").kscan_arm(entry.watched, 2 if is_loop else 1):
                raise RuntimeError(f"the probe could not be armed (error {error})")
            script.call("probed", "witness")

        def goes_on(results: dict[str, Result]) -> bool:
            control, witness = results.get("control", Result()), results.get("witness", Result())
            has_reference = not witness.failure or witness.build == "untouched"
            return not (control.failure or control.value or self._never_ends(results)) and has_reference

        steps: dict[str, Step] = {"control": lambda script: script.first_difference("control")}
        steps |= {"probe": probed} if is_loop else {}
        steps["witness"] = lambda script: script.first_difference("witness")
        steps |= {"probe": probed} if entry.watched is not None else {}
        results = self._steps(steps, goes_on)

        control = results["control"]
        if control.failure or control.value:
            return self._setback(f"the control, which is below the threshold, fails ({control.build} build)", control)
        self._evidence["control"] = "passes"
        wrap = self._note_probe(results.get("probe"))
        if self._never_ends(results):
            return self._endless_loop()
        return self._judge_overflow(results["witness"], results.get("probe"), wrap)

    def _never_ends(self, results: Mapping[str, Result]) -> bool:
        """An unsigned counter's wrap is defined, so the untouched build would do just what the probed one did."""
        sites = results["probe"].seen.sites if "probe" in results else []
        wrap = sites[self._entry.watched] if sites and self._entry.watched is not None else None
        return bool(wrap and wrap.wraps > 1 and not wrap.is_signed)

    def _endless_loop(self) -> Verdict | Setback:
        reference = self._steps(
            {"reference": lambda script: script.call("widened", "witness") and None}, lambda _: True
        )
        if reference["reference"].failure:
            return self._setback("the widened build fails on the witness too", reference["reference"])
        self._evidence["widened build"] = f"finishes, with the fix for {self._entry.widened_by}"
        return self._verdict(self._confirmed, "the counter wraps and the loop starts over; the probe stopped it")

    def _note_probe(self, probe: Result | None) -> Wrap | None:
        if probe is None or not probe.seen.sites or self._entry.watched is None:
            return None
        wrap = probe.seen.sites[self._entry.watched]
        if wrap.bits:
            self._evidence["first wrap"] = evidence.wrap(self._entry.sites[self._entry.watched], wrap)
        others = zip(self._entry.sites, probe.seen.sites, strict=False)
        if places := [site.place for site, seen in others if seen.bits and seen is not wrap]:
            self._evidence["also wraps" if wrap.bits else "wraps instead"] = ", ".join(dict.fromkeys(places))
        return wrap

    def _judge_overflow(self, witness: Result, probe: Result | None, wrap: Wrap | None) -> Verdict | Setback:
        if witness.failure == "refused" and witness.build == "widened":
            # The reference's refusal is the host's own only if the untouched build refuses as well.
            again = self._steps(
                {"witness": lambda script: script.call("untouched", "witness") and None}, lambda _: True
            )
            witness = again["witness"] if again["witness"].failure == "refused" else witness
        if witness.failure == "refused" and witness.build == "untouched":
            return self._verdict("not-reproduced", f"the host refuses the input: {witness.detail}")
        if witness.failure in ("memory", "unusable") or (witness.failure and witness.build == "widened"):
            return self._setback(f"the {witness.build} build fails on the witness", witness)

        if witness.failure == "hung" and self._is_shared:
            return Setback("it may only have waited for the GPU", needs_room=True)
        symptom = witness.detail if witness.failure else witness.value
        if witness.seen.launches:
            self._evidence["launch"] = evidence.launch(witness.seen.launches[-1])
        if symptom:
            self._evidence["error" if witness.failure else "first wrong element"] = symptom
            self._evidence["widened build"] = f"runs clean, with the fix for {self._entry.widened_by}"
        if self._plan.is_rebuilt or wrap is None:
            return self._without_probe(symptom, probe)
        if wrap.bits and symptom:
            return self._verdict(self._confirmed, f"the expression wraps, and {evidence.symptom(symptom)}")
        if wrap.bits and not wrap.is_signed and chr(wrap.operation) != "=":
            # No compiler can widen this, so either nothing depends on it or the reference wraps somewhere too.
            return Setback(
                "the expression wraps, yet no output differs from the widened build's", evidence=self._evidence
            )
        if wrap.bits and not self._steps({"writes": _writes_anything}, lambda _: True)["writes"].value:
            return Setback("the expression wraps, but the call writes nothing to compare", evidence=self._evidence)
        if wrap.bits:
            cause = "; signed overflow is undefined" if chr(wrap.operation) != "=" else ""
            return self._verdict("latent", f"the expression wraps, but the result equals the widened build's{cause}")
        if symptom:
            return Setback("the result is wrong, but another expression wraps first", evidence=self._evidence)
        if wrap.reached and probe and not probe.failure:
            return self._verdict("not-reproduced", "the expression ran on the witness without wrapping")
        return Setback("the witness never reaches the expression", may_be_cases=True, evidence=self._evidence)

    def _without_probe(self, symptom: str | None, probe: Result | None) -> Verdict | Setback:
        if symptom and (self._plan.is_rebuilt or self._entry.widened_by == "this finding"):
            return self._verdict(self._confirmed, f"{evidence.symptom(symptom)}, and widening cures it")
        if not symptom and self._plan.is_rebuilt:
            return self._verdict("not-reproduced", "the rebuilt source gives the reference's result on the witness")
        why = f"the probe failed: {probe.detail}" if probe else "the expression could not be probed"
        seen = "the fault may belong to another finding" if symptom else "the result is right, but it may not have run"
        return Setback(f"{why}, so {seen}", evidence=self._evidence)

    def _both_cases(self, step: Callable[[Any, str], Any]) -> tuple[Result, Result] | Verdict | Setback:
        steps: dict[str, Step] = {"control": lambda s: step(s, "control"), "witness": lambda s: step(s, "witness")}
        results = self._steps(steps, lambda done: not done.get("control", Result()).failure)
        if results["control"].failure:
            return self._setback("the control, which is within the limit, fails", results["control"])
        self._evidence["control"] = "passes"
        if results["witness"].failure == "refused":
            return self._verdict("not-reproduced", f"the host refuses the input: {results['witness'].detail}")
        return results["control"], results["witness"]

    def _launch(self) -> Verdict | Setback:
        results = self._both_cases(lambda script, case: script.call("untouched", case) and None)
        if not isinstance(results, tuple):
            return results
        witness = results[1]
        for grid, block in witness.seen.launches:
            sizes = zip((*grid, *block), (*_MAX_GRID, *_MAX_BLOCK), strict=True)
            is_too_large = any(size > limit for size, limit in sizes) or block[0] * block[1] * block[2] > MAX_THREADS
            if is_too_large and witness.failure == "failed":
                self._evidence |= {"launch": evidence.launch((grid, block)), "error": witness.detail}
                return self._verdict(self._confirmed, f"the launch fails: {witness.detail.partition(': ')[2]}")
        return self._within_limits(witness)

    def _hip_launch(self) -> Verdict | Setback:
        results = self._both_cases(lambda script, case: script.written_to_the_end(case))
        if not isinstance(results, tuple):
            return results
        control, witness = results
        for grid, block in witness.seen.launches:
            threads = max(blocks * size for blocks, size in zip(grid, block, strict=True))
            if threads < 2**32:
                continue
            self._evidence["launch"] = evidence.launch((grid, block))
            if self._plan.platform == "cuda":
                self._evidence["on ROCm"] = blocks_run_on_rocm(grid, block)
                return self._verdict("needs-rocm", f"it launches {threads} threads in one dimension, past ROCm's limit")
            if witness.failure == "failed":
                self._evidence["error"] = witness.detail
                return self._verdict(self._confirmed, evidence.symptom(witness.detail))
            if not witness.failure and (unwritten := control.value - witness.value):
                return self._verdict(
                    self._confirmed, f"the grid wraps, and the end of `{min(unwritten)}` is not written"
                )
        return self._within_limits(witness)

    def _within_limits(self, witness: Result) -> Verdict | Setback:
        if witness.failure:
            return self._setback("the witness fails, but not at the launch limit", witness)
        if not witness.seen.launches:
            if self._plan.is_rebuilt:
                return self._verdict("not-reproduced", "the rebuilt source launches nothing for the witness")
            return Setback("the witness launches nothing", may_be_cases=True)
        self._evidence["launch"] = evidence.launch(witness.seen.launches[-1])
        return self._verdict("not-reproduced", "the witness is launched, and runs")

    def _amax(self) -> Verdict | Setback:
        result = self._steps({"witness": lambda script: script.underestimate()}, lambda _: True)["witness"]
        if result.failure:
            return self._setback("the kernel fails on a small input", result)
        if not result.value:
            return Setback("no half-precision output rounds to an amax that the kernel wrote", may_be_cases=True)
        amax, stored = result.value.values()
        self._evidence["control"] = "the amax, once rounded to the output's type, is the largest output"
        self._evidence |= {label: f"{value:.9g}" for label, value in result.value.items()}
        if amax < stored:
            return self._verdict(self._confirmed, f"the amax is {amax:.9g}, but {stored:.9g} is stored")
        return self._verdict("not-reproduced", "the amax is never below the largest stored value")
