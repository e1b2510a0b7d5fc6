"""One target, from its leads to its trials."""

from __future__ import annotations

import time
from pathlib import Path

from kscan_validate.operator.growth import plan_steps
from kscan_validate.operator.kernel_map import KernelMap
from kscan_validate.operator.leads import find_leads
from kscan_validate.operator.plan import Target
from kscan_validate.operator.reading import Investigation
from kscan_validate.operator.search import search
from kscan_validate.operator.trials import Machine, is_affordable, next_step, run_trials

_SEARCH_SHARE = 1 / 2  # of the time allowed


def investigate(target: Target, kernel_map: KernelMap, machine: Machine, cache: Path, seconds: float) -> Investigation:
    deadline = time.monotonic() + seconds
    code = f"`{target.kernels[0]}`" if target.kernels else "the flagged code"
    leads = find_leads(target, kernel_map, cache, machine.device)
    if not leads:
        return Investigation(obstacle=f"no call that kscan can grow leads to {code}", has_no_lead=True)
    candidates, error = search(leads, target, machine.device, (deadline - time.monotonic()) * _SEARCH_SHARE)
    steps = plan_steps(candidates, target)
    if not steps:
        is_seen = any(target.covers(reach) for reach in kernel_map.reaches)
        lack = f"that runs {code} has a result to compare when it is tiled" if is_seen else f"runs {code}"
        lack = "grows toward the limit" if candidates else lack
        cause = f" ({error.splitlines()[0]})" if error else ""
        return Investigation(obstacle=f"no variation of {leads[0].case.name} {lack}{cause}")
    trials = run_trials(steps, target, machine, deadline)
    if not trials and next_step([step for step in steps if is_affordable(step, machine)], trials):
        return Investigation(obstacle=f"no run of {steps[0].experiment.title} could be made in the time allowed")
    untried = next_step(
        [step for step in steps if step.tier == steps[0].tier and not is_affordable(step, machine)], trials
    )
    return Investigation(
        trials=tuple(trials),
        unaffordable=untried or (None if trials else steps[0]),
        is_cut_short=next_step([step for step in steps if is_affordable(step, machine)], trials) is not None,
    )
